"""Following exams that arrive as numbers: fields, OCT, HRT parameters and polarimetry."""
