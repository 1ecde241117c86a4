"""One run through a stream: learning from it, replaying it at a label rate, or sifting it."""
