"""Learning one row at a time, where importance h acts as h copies of the row."""
