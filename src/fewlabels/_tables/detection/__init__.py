"""Find the table among a file's rows: its header, its units and its totals."""
