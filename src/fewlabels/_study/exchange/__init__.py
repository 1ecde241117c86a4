"""Send pending rows to other labelling tools, and take their results back."""
