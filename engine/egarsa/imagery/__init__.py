"""Stations to frames, with one module for each source."""
