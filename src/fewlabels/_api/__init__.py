"""The public functions: they validate, call the algorithms and wrap the result."""
