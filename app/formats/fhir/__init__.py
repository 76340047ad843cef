"""FHIR R4: results as bundles, and RNFL Observations as measurements."""
