"""Turn each column of a typed table into numbers."""
