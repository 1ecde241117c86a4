"""Users' arrays, frames and files, turned into typed columns."""
