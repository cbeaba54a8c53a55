"""Coordinate reference systems, and distances on the ellipsoid."""
