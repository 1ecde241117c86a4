"""Work out each column's kind, and convert its cells."""
