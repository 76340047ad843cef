"""Papilla: glaucoma decision support from optic-disc topographies."""
