"""The label sheets: write them, read them back, and match their lines to the pool."""
