"""The goals of finding the rows with the largest or the smallest labels."""
