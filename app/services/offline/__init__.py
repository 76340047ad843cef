"""Commands that work on local files, with no database."""
