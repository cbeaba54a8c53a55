"""Audits to the layers of one GeoPackage."""
