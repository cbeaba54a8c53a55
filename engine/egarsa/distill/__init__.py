"""Training a student, and running a model over records."""
