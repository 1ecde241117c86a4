"""Least squares, ridge and logistic regression."""
