"""The families of functions that rows are chosen for."""
