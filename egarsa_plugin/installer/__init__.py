"""Setting up the engine in the user's data folder."""
