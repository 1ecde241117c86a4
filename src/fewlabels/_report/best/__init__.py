"""The answer to a search for the best rows."""
