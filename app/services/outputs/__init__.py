"""Exams and eyes as pages, figures, PDFs, FHIR and cards."""
