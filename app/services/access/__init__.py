"""Who may act for a clinic, and the record of what they did."""
