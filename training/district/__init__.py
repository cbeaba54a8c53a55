"""Simulated districts with known truth, and a model of the published student's quality."""
