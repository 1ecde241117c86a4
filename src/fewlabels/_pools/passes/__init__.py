"""The passes over a pool: its profile, its orthonormal basis and its sketch."""
