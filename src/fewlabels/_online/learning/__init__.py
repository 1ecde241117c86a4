"""The state of a linear model as it learns, and of the strategy that queries its labels."""
