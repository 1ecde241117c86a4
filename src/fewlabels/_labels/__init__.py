"""The labels of one target, and the parser that reads them from Python, sheets and streams."""
