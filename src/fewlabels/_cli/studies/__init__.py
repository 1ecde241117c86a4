"""The commands that start a study, add to it and fit it."""
