"""All that imports torch. Only ``Gradient`` loads it, on first use."""
