"""Weighted fits and their error bars."""
