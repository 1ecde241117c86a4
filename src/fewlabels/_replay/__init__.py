"""Compare chosen rows with random ones, on a table whose labels are all known."""
