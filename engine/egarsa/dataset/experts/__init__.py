"""From experts' audit reports to gold and silver records."""
