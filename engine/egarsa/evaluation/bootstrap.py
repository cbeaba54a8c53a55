"""Percentile bootstrap intervals over locations, for one model and for the difference of two."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from pydantic import BaseModel

from egarsa.evaluation.metrics import Floats

SEED = 0
# Below this many records, the paper's larger number of resamples is used.
SMALL = 500
# Fewer locations than this cannot be resampled, so their records are.
FEWEST_LOCATIONS = 5
MOST_WEIGHTS = 5_000_000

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


def estimate(
    metrics: Metrics, cells: Floats, minus: Floats | None = None, locations: Sequence[str | None] = ()
) -> dict[str, Estimate]:
    """`cells` holds each record's counts. Records of one location resemble each other, so they are drawn together.

    With `minus`, another model's counts on the same records, the result is the paired difference.
    """
    if not len(cells):
        return {}
    numbers: dict[object, int] = {}
    keys = [own.casefold() if own else index for index, own in enumerate(locations or [None] * len(cells))]
    units = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    if len(numbers) < FEWEST_LOCATIONS:
        units = np.arange(len(cells))
    counts = np.zeros((units.max() + 1, 1 if minus is None else 2, *cells.shape[1:]))
    np.add.at(counts, units, np.stack([cells] if minus is None else [cells, minus], axis=1))
    n, chance, resamples = len(counts), np.random.default_rng(SEED), 5000 if len(cells) < SMALL else 2000
    # Units with equal counts are drawn as one kind, so the work does not grow with the records.
    kinds, sizes = np.unique(counts, axis=0, return_counts=True) if n >= SMALL else (counts, np.ones(n))
    # The first row is the sample itself.
    sums, step = [counts.sum(axis=0)[None]], max(1, MOST_WEIGHTS // len(kinds))
    for done in range(0, resamples, step):
        sums.append(np.tensordot(chance.multinomial(n, sizes / n, min(step, resamples - done)), kinds, 1))
    totals = np.concatenate(sums)
    values = metrics(totals[:, 0])
    if minus is not None:
        values = {name: values[name] - other for name, other in metrics(totals[:, 1]).items()}
    return {name: _interval(column[0], column[1:]) for name, column in values.items()}


def _interval(value: float, resampled: Floats) -> Estimate:
    if math.isnan(value):
        return Estimate(value=None, low=None, high=None)
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return Estimate(value=value, low=low, high=high)
