"""Cross-validation, and the figures that it gives."""
