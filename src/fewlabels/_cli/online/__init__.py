"""The commands that learn from a stream."""
