"""The answers to "can I trust it?": the check, and how well each class is found."""
