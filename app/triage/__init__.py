"""Whether someone needs to act on an eye, how soon, and why. `rules.py` is the table."""
