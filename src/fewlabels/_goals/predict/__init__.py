"""The goal of predicting every row of the pool."""
