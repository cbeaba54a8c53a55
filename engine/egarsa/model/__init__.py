"""Frames to audits, with a local model or a served one. Only the local one needs torch."""
