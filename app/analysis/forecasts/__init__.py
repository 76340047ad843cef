"""Where a series is heading: fitted to real follow-up for fields, and a line for structure."""
