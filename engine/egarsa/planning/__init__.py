"""From ratings to decisions, as pure functions on tables. Nothing here reads a file."""
