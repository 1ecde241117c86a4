"""The default learner for amounts, which needs no learning rate."""
