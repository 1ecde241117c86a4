"""Go on with a pool that has changed: read it, find the known rows in it, say what differs."""
