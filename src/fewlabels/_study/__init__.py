"""The study folder: its record, label sheets, predictions and report."""
