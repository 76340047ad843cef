"""Visual fields: their grids, norms and indices."""
