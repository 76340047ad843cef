"""Merging and erasing patients."""
