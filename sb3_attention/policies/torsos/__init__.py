"""The features extractors, which turn an observation into a map, a vector or tokens."""
