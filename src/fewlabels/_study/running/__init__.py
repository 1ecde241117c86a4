"""Label rows by calling a function or a command, batch after batch."""
