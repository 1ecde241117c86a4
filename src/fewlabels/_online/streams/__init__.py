"""Files of any length as streams of hashed rows, and the sheets that go back into them."""
