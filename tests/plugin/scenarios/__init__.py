"""Scenarios that drive the real dock inside QGIS Desktop.

With EGARSA_SHOTS set to a folder they leave screenshots, in the theme that EGARSA_THEME names.
"""
