"""The labelling page: a thin layer that presents a study in a browser."""
