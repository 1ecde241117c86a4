"""The answer to a question about the pool's mean or total."""
