"""The teacher, and the gate that it must pass before it may label."""
