"""A study over time: its pool changes, and it says where it stands."""
