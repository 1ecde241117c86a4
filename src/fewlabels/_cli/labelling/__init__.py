"""The commands that take labels in from people: the page, and other tools."""
