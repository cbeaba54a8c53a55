"""A part of a results file, in a format that other programs open."""
