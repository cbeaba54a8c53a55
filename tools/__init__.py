"""Set-up, packaging and the demo, as the Makefile runs them."""
