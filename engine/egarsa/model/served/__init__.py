"""Running a model on an OpenAI-compatible server."""
