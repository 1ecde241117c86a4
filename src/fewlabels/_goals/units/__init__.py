"""Batches of something other than single new rows: whole groups, or rows measured again."""
