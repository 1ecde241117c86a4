"""Ranges of settings that stand in for a pool."""
