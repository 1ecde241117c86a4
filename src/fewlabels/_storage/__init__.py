"""Every stored format, as explicit records."""
