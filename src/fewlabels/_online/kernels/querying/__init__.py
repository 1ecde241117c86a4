"""Which rows of a stream to ask for."""
