"""Randomized BSS sampling, which carries the guarantee of the paper."""
