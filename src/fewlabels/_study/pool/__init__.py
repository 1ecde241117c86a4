"""A study's pool: where it is, what its columns are for, and whether it is the same."""
