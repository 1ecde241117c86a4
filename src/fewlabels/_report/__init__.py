"""Findings in words, their plots, and the page that shows them."""
