"""Road that several audits hold, as along a district's border or after a second survey. A summary counts it once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from egarsa.geo.layers import in_metres
from egarsa.planning.estimate import Integers
from egarsa.results.opening import reading
from egarsa.results.store.schema import SegmentRow

# Lines that run within so many metres are one road. The carriageways of a divided road lie further apart.
SAME_ROAD_M = 5
# This is more than that, at any latitude that has roads.
MARGIN_DEGREES = 0.001


@dataclass(frozen=True)
class Repeats:
    """The parts of one audit's segments that count in another audit.

    A place is a segment's index, plus the share of that segment which lies before it.
    """

    starts: np.ndarray
    ends: np.ndarray

    def shares(self, segments: Integers, spans: np.ndarray) -> np.ndarray:
        """Returns for each piece of a segment how much of it is repeated, as a share of the whole segment."""
        order = self.starts.argsort()
        # The parts may overlap, so each begins where those before it have ended.
        ends = np.maximum.accumulate(np.append(0, self.ends[order]))
        starts = np.append(0, np.maximum(self.starts[order], ends[:-1]))
        totals = (ends - starts).cumsum()
        places = np.column_stack([starts, ends]).ravel()
        before = np.column_stack([totals - (ends - starts), totals]).ravel()
        return np.diff(np.interp(segments[:, None] + spans, places, before))[:, 0]


@dataclass
class _Audit:
    lines: Any
    is_assessed: np.ndarray

    def __post_init__(self) -> None:
        self.bounds = shapely.bounds(self.lines).T

    def near(self, other: "_Audit") -> Integers:
        """Returns the indexes of the segments within the other's bounds."""
        low, high = other.bounds[:2].min(axis=1) - MARGIN_DEGREES, other.bounds[2:].max(axis=1) + MARGIN_DEGREES
        starts, ends = self.bounds[:2].T, self.bounds[2:].T
        return np.flatnonzero((starts <= high).all(axis=1) & (ends >= low).all(axis=1))


def find_repeats(paths: list[Path]) -> list[Repeats]:
    """Road counts in the first audit that assessed it, or else in the first that holds it."""
    audits, found = list(map(_read, paths)), []
    for number, audit in enumerate(audits):
        parts = [_beside(audit, other, place < number) for place, other in enumerate(audits) if place != number]
        found.append(Repeats(*np.concatenate(parts).T))
    return found


def _read(path: Path) -> _Audit:
    with reading(path) as file:
        is_assessed = np.array([risk is not None for risk in file.column(SegmentRow, "risk")])
        return _Audit(file.all_geometries(SegmentRow), is_assessed)


def _beside(audit: _Audit, other: _Audit, other_is_first: bool) -> np.ndarray:
    """Returns the start and the end of each part of `audit` that counts in `other`."""
    ours, theirs = audit.near(other), other.near(audit)
    if not (len(ours) and len(theirs)):
        return np.empty((0, 2))
    lines, others = in_metres(audit.lines[ours], other.lines[theirs])
    own, near = shapely.STRtree(others).query(lines, "dwithin", SAME_ROAD_M)
    we_saw, they_saw = audit.is_assessed[ours[own]], other.is_assessed[theirs[near]]
    yields = they_saw >= we_saw if other_is_first else they_saw > we_saw
    own, lines, others = own[yields], lines[own[yields], None], others[near[yields], None]
    spans = np.sort(shapely.line_locate_point(lines, shapely.get_point(others, [0, -1]), normalized=True))
    # A road that crosses or branches off is near at one point only.
    checked = shapely.line_interpolate_point(lines, np.column_stack([spans, spans.mean(axis=1)]), normalized=True)
    runs_along = (shapely.distance(checked, others) <= SAME_ROAD_M).all(axis=1)
    return (ours[own, None] + spans)[runs_along]
