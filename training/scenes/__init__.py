"""Drawn rural road scenes whose hazards are known by construction."""
