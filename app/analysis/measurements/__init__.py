"""Exams that arrive as numbers: OCT, polarimetry and HRT parameters."""
