"""How good a model is: metrics with intervals, its operating point, and comparisons."""
