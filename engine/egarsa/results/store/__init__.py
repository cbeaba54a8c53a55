"""The results file: its tables as typed rows, and its migrations. All SQL is in this package."""
