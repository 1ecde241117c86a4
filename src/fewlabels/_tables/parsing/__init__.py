"""Read text cells as numbers, dates and booleans."""
