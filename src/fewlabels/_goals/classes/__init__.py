"""Precision, recall, the confusion table and thresholds, estimated for the pool."""
