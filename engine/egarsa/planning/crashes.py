"""Checking the priorities against crashes: how many lie on the most urgent road, beside chance and traffic alone."""

from dataclasses import dataclass

import numpy as np

from egarsa.planning.estimate import Z_90, Integers
from egarsa.planning.smoothing import Floats

# With fewer crashes than this on assessed road, the shares say nothing.
FEWEST_CRASHES = 20
# With fewer roads than this, pieces of so many metres are resampled in their place.
FEWEST_ROADS, PIECE_M = 10, 1000
RESAMPLES = 2000


@dataclass(frozen=True)
class Share:
    value: float
    # The ends of the 90% interval.
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.0%} ({self.low:.0%} to {self.high:.0%})"


@dataclass(frozen=True)
class Capture:
    """The share of the crashes that lies on the road of this priority or a more urgent one."""

    priority: int
    crashes: Share
    # That road's share of the length, which is what chance would give.
    chance: float
    # The share on as much of the busiest road, if the traffic is known.
    traffic_alone: Share | None


@dataclass(frozen=True)
class CrashCheck:
    # The number of crashes on assessed road.
    crashes: int
    too_few: bool
    captures: list[Capture]
    # The context that counts them.
    field: str = ""


def check_crashes(
    roads: Integers, lengths_m: Floats, priorities: Integers, crashes: Floats, traffic: Floats | None
) -> CrashCheck:
    """Each array has a value for each assessed segment. Crashes cluster, so whole roads are resampled."""
    if not crashes.sum():
        return CrashCheck(0, True, [])
    if len(np.unique(roads)) < FEWEST_ROADS:
        roads = roads + ((lengths_m.cumsum() - lengths_m) // PIECE_M).astype(int)
    units = np.unique(roads, return_inverse=True)[1]
    count = units.max() + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES).astype(float)
    totals = draws @ np.bincount(units, crashes)

    def share(chosen: np.ndarray) -> Share:
        caught = np.bincount(units, crashes * chosen)
        low, high = np.quantile((draws @ caught)[totals > 0] / totals[totals > 0], [0.05, 0.95])
        # Few roads, or none with a crash, resample to an interval that is narrower than the count alone allows.
        value = caught.sum() / crashes.sum()
        least, most = _wilson(value, crashes.sum())
        return Share(float(value), float(min(low, least)), float(max(high, most)))

    captures = []
    for priority in (1, 2):
        urgent_m = lengths_m[priorities <= priority].sum()
        busiest = None if traffic is None else share(_busiest(traffic, lengths_m, urgent_m))
        captures.append(Capture(priority, share(priorities <= priority), float(urgent_m / lengths_m.sum()), busiest))
    return CrashCheck(int(crashes.sum()), bool(crashes.sum() < FEWEST_CRASHES), captures)


def _wilson(share: float, count: float) -> tuple[float, float]:
    """Returns the 90% interval of a share. Tied traffic shares a crash out, so the number caught need not be whole."""
    extra = Z_90**2 / count
    margin = np.sqrt(extra * max(0, share * (1 - share)) + extra**2 / 4)
    return max(0, (share + extra / 2 - margin) / (1 + extra)), min(1, (share + extra / 2 + margin) / (1 + extra))


def _busiest(traffic: Floats, lengths_m: Floats, wanted_m: float) -> Floats:
    """Returns how much of each segment is among the busiest road. Segments with equal traffic share alike."""
    groups = np.unique(-traffic, return_inverse=True)[1]
    metres = np.bincount(groups, lengths_m)
    return ((wanted_m - (metres.cumsum() - metres)) / metres).clip(0, 1)[groups]
