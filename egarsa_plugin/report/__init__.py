"""The report, as a print layout."""
