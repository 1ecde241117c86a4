"""How far to trust a fit: its error, intervals and flags."""
