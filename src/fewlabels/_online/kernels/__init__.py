"""The loops that numba compiles. They trust their arguments, which the layer above checks."""
