"""Simulated eyes, for the demo and for tests. Nothing here is patient data."""
