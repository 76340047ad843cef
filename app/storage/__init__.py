"""Tables, and queries that see one clinic at a time."""
