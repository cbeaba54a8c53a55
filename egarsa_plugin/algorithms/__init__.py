"""The Processing algorithms. Each runs one of the engine's commands, or draws the report."""
