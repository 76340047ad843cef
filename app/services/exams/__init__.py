"""Reading, scoring and correcting a stored exam."""
