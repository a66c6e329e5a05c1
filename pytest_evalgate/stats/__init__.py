"""Statistics: arrays in, Python floats out."""
