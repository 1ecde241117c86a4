"""Online learning in which importance h acts as h copies of a row."""
