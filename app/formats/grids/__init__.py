"""Height maps, in the formats that programs save them in."""
