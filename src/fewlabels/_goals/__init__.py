"""What the labels are for."""
