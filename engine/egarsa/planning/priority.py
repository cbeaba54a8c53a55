"""Priority: where a segment stands among the assessed road of its audit."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from egarsa.audit.vocabulary import VOCABULARY
from egarsa.planning.estimate import Estimate, Integers
from egarsa.planning.smoothing import Floats

SHARES = [entry["up_to_share"] for entry in VOCABULARY["priorities"].values()]
LOWEST = len(SHARES)
# `p_top` is the chance of being among this share of the road.
TOP_SHARE = 0.1
# Estimates are stored with so many decimals. Those that are then equal are tied.
DECIMALS = 2


@dataclass(frozen=True)
class PriorityScale:
    """The least estimate of each priority but the lowest. Tied road stays together, in the more urgent priority."""

    limits: Floats

    @classmethod
    def of(cls, estimates: Floats, lengths_m: Floats) -> "PriorityScale":
        order = np.argsort(-estimates)
        worse_share = (lengths_m[order].cumsum() - lengths_m[order]) / lengths_m.sum()
        return cls(estimates[order][worse_share.searchsorted(np.array(SHARES[:-1]) - 1e-9) - 1])

    def priority(self, estimates: Floats) -> Integers:
        return 1 + (estimates[:, None] < self.limits).sum(axis=1)

    def segment_priority(self, estimates: Floats, is_above_low: np.ndarray) -> Integers:
        """A Low segment has the lowest priority, whatever its estimate."""
        return np.where(is_above_low, self.priority(estimates), LOWEST)


def top_limit(estimate: Estimate, lengths_m: Floats) -> float:
    """Returns the deviate above which a tenth of the assessed road is expected to lie."""
    mean, deviation = estimate.mean[estimate.rated], estimate.deviation[estimate.rated]
    low, high = -10.0, 10.0
    while high - low > 1e-4:
        middle = (low + high) / 2
        above = np.average(ndtr((mean - middle) / deviation), weights=lengths_m[estimate.rated])
        low, high = (middle, high) if above > TOP_SHARE else (low, middle)
    return low
