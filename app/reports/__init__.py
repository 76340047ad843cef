"""Reports for people: wording, figures, PDFs, EHR cards and model cards."""
