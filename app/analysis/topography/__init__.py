"""From a height map to its features, quality and score."""
