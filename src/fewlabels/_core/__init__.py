"""Errors, array types, linear algebra, randomness and safe writes."""
