"""The selection methods. They see a sketch of the pool, never the pool."""
