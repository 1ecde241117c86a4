"""Text to hashed features: Vowpal Wabbit's format, its hashes and its products."""
