"""Following the surface of the optic disc over visits."""
