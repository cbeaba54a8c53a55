"""The vocabulary that every stage shares: risk levels, hazard categories and the audit itself."""
