"""Simulated examples of the files that Papilla reads. Nothing here is patient data."""
