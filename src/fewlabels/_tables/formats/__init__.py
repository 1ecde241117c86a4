"""File formats, and finding the table among a file's cells."""
