"""The learning algorithms, and feature selection."""
