"""DICOM files: maps of the optic nerve head, and static perimetry.

pydicom takes 30 MB, so callers import `instances` only once they have met such a file.
"""


def is_dicom(data: bytes) -> bool:
    return data[128:132] == b"DICM"
