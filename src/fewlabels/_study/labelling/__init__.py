"""Label a study row by row: where each row stands, who gets which, and what was typed."""
