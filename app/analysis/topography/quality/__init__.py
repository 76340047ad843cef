"""The quality gate. docs/quality.md lists every finding."""
