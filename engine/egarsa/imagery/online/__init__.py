"""Imagery services on the web, with one module for each."""
