"""Where measurements fail."""
