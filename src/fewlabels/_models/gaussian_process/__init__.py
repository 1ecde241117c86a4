"""Gaussian processes, and the tuning of their kernels."""
