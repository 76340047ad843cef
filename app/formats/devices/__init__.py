"""Devices' own exports."""
