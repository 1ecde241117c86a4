"""From typed columns to the numbers that selectors and models work on."""
