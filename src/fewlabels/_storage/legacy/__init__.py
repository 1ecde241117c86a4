"""Models as earlier releases stored them, which predict as they did."""
