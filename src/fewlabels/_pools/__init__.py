"""A pool as a list of parts, and the passes that summarise it."""
