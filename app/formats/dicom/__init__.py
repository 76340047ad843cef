"""DICOM files: maps of the optic nerve head, and static perimetry."""

from app.formats.dicom.instances import is_dicom, read_grid, read_instance, read_uids

__all__ = ["is_dicom", "read_grid", "read_instance", "read_uids"]
