"""Before and after, by empirical Bayes: new answers are set against what the old estimate expected of them.

The worst sites of a survey were partly unlucky, and fall back by chance alone. Their estimate allows for that, and
their raw scores do not (Hauer, 1997).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from egarsa.planning.estimate import FEWEST_TO_FIT, Integers
from egarsa.planning.smoothing import Floats

# A change is called where its 98% interval leaves out zero.
Z_98 = 2.326
# A segment's change is pooled with its two neighbours', which have this weight.
NEIGHBOUR_WEIGHT = 0.7
# Treated road is set beside so many untreated segments for each of its own.
CONTROLS = 5
FEWEST_SITES = 3
MAD_TO_DEVIATION = 1.4826


@dataclass(frozen=True)
class Effect:
    """Mean changes in score. Below zero is better."""

    sites: int
    treated: float
    untreated: float
    # The first less the second, with its 90% interval. These are None with too few sites.
    effect: float | None
    low: float | None
    high: float | None


def pooled_changes(
    routes: Integers, changes: Floats, old_deviation: Floats, noise: Floats, is_treated: np.ndarray
) -> tuple[Floats, Floats]:
    """Returns each segment's change and its standard deviation. `changes` is NaN where nothing can be compared."""
    known = ~np.isnan(changes)
    linked = NEIGHBOUR_WEIGHT * (known[1:] & known[:-1] & (routes[1:] == routes[:-1]))

    def with_neighbours(values: Floats, power: int = 1) -> Floats:
        values = np.where(known, values, 0)
        return values + np.append(0, linked**power * values[:-1]) + np.append(linked**power * values[1:], 0)

    weights = np.where(known, with_neighbours(np.ones(len(known))), np.nan)
    pooled = with_neighbours(changes) / weights
    # The old estimate's errors at neighbours are nearly one error, and the new noise is independent.
    deviation = np.sqrt(with_neighbours(old_deviation) ** 2 + with_neighbours(noise, 2)) / weights
    if (untreated := known & ~is_treated).sum() >= FEWEST_TO_FIT:
        # Most untreated road does not change, so its scatter shows how noisy these two surveys really are.
        standard = (pooled / deviation)[untreated]
        deviation *= max(0.7, MAD_TO_DEVIATION * np.median(abs(standard - np.median(standard))))
    return pooled, deviation


def common_shift(changes: Floats, is_treated: np.ndarray) -> float:
    """Returns how far the untreated road has moved as a whole, as it does with another camera or season."""
    untreated = changes[~np.isnan(changes) & ~is_treated]
    return float(np.median(untreated)) if len(untreated) >= FEWEST_TO_FIT else 0.0


def effect_of_works(
    before: Floats, changes: Floats, treated_site: Integers, untreated_group: Integers
) -> Effect | None:
    """Sets treated sites beside untreated road that began as high. Each array has a value for each compared segment.

    `treated_site` numbers the treated sites, and is -1 elsewhere. Neighbours share an `untreated_group`.
    """
    treated, others = np.flatnonzero(treated_site >= 0), np.flatnonzero(treated_site < 0)
    if not len(treated) or not len(others):
        return None
    others = others[before[others].argsort()]
    starts = (before[others].searchsorted(before[treated]) - CONTROLS // 2).clip(0, max(0, len(others) - CONTROLS))
    controls = others[np.unique((starts[:, None] + np.arange(CONTROLS)).clip(max=len(others) - 1))]
    # Where the worst road was all treated, the matches would be the same few segments.
    nearest = np.argsort(abs(before[others] - before[treated].mean()))[: len(treated)]
    controls = np.union1d(controls, others[nearest])
    own, other = (
        _group_means(changes[treated], treated_site[treated]),
        _group_means(changes[controls], untreated_group[controls]),
    )
    if (fewest := min(len(own), len(other))) < FEWEST_SITES:
        return Effect(len(own), own.mean(), other.mean(), None, None, None)
    effect = own.mean() - other.mean()
    margin = stdtrit(fewest - 1, 0.95) * np.sqrt(own.var(ddof=1) / len(own) + other.var(ddof=1) / len(other))
    return Effect(len(own), *map(float, (own.mean(), other.mean(), effect, effect - margin, effect + margin)))


def _group_means(values: Floats, groups: Integers) -> Floats:
    owners = np.unique(groups, return_inverse=True)[1]
    return np.bincount(owners, values) / np.bincount(owners)
