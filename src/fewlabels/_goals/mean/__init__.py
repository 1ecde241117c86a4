"""The goal of estimating the pool's mean or total, and those of its groups."""
