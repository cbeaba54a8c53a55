"""Road-safety screening from street-level photos. Start at `egarsa.pipeline.audit`."""

__version__ = "0.3.0"
