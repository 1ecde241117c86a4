"""Have rows labelled on the page, in another tool or from Python."""
