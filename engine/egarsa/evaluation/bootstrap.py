"""Percentile bootstrap intervals over records, for one model and for the difference of two."""

import math
from collections.abc import Callable

import numpy as np
from pydantic import BaseModel

from egarsa.evaluation.metrics import Floats

SEED = 0
# Below this many records, the paper's larger number of resamples is used.
SMALL = 500

Metrics = Callable[[Floats], dict[str, Floats]]


class Estimate(BaseModel):
    """A value with its 95% interval. None where the metric is undefined."""

    value: float | None
    low: float | None
    high: float | None

    def __str__(self) -> str:
        if self.value is None or self.low is None or self.high is None:
            return "n/a"
        return f"{self.value:z.3f} [{self.low:z.3f}, {self.high:z.3f}]"


def estimate(metrics: Metrics, cells: Floats, minus: Floats | None = None) -> dict[str, Estimate]:
    """`cells` holds each record's counts. With `minus`, another model's on the same records, the result is
    the paired difference: both are scored on the same resamples."""
    n = len(cells)
    if not n:
        return {}
    draws = np.random.default_rng(SEED).multinomial(n, np.full(n, 1 / n), 5000 if n < SMALL else 2000)
    # The first row is the sample itself.
    weights = np.vstack([np.ones(n), draws])
    values = metrics(np.tensordot(weights, cells, 1))
    if minus is not None:
        values = {name: values[name] - other for name, other in metrics(np.tensordot(weights, minus, 1)).items()}
    return {name: _interval(column[0], column[1:]) for name, column in values.items()}


def _interval(value: float, resampled: Floats) -> Estimate:
    if math.isnan(value):
        return Estimate(value=None, low=None, high=None)
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return Estimate(value=value, low=low, high=high)
