"""One module for each way that a table may be stored or held."""
