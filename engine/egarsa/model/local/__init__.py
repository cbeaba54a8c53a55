"""Running a model on this machine: loading it, and decoding many audits at a time."""
