"""Road that several audits hold, as along a district's border or after a second survey. A summary counts it once."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from egarsa.geo.layers import in_metres
from egarsa.planning.context import NONE, alongside
from egarsa.results.opening import reading
from egarsa.results.store.schema import SegmentRow

# Lines that run within so many metres are one road. The carriageways of a divided road lie further apart.
SAME_ROAD_M = 5
# This is more than that, at any latitude that has roads.
MARGIN_DEGREES = 0.001


@dataclass
class _Audit:
    lines: Any
    is_assessed: np.ndarray
    is_repeat: np.ndarray

    def near(self, other: "_Audit") -> np.ndarray:
        """Returns the indexes of the segments within the other's bounds."""
        west, south, east, north = shapely.total_bounds(other.lines) + MARGIN_DEGREES * np.array([-1, -1, 1, 1])
        own = shapely.bounds(self.lines).T
        return np.flatnonzero((own[0] <= east) & (own[1] <= north) & (own[2] >= west) & (own[3] >= south))


def repeated_segments(paths: list[Path]) -> list[np.ndarray]:
    """Returns for each audit's segments whether their road counts in another one.

    It counts in the first audit that assessed it, or else in the first that holds it.
    """
    audits = list(map(_read, paths))
    for first, second in combinations(audits, 2):
        ours, theirs = first.near(second), second.near(first)
        if len(ours) and len(theirs):
            our_lines, their_lines = in_metres(first.lines[ours], second.lines[theirs])
            unseen = ~first.is_assessed[ours]
            first.is_repeat[ours[unseen]] |= _beside(our_lines[unseen], their_lines, second.is_assessed[theirs])
            second.is_repeat[theirs] |= _beside(their_lines, our_lines, ~first.is_repeat[ours])
    return [audit.is_repeat for audit in audits]


def _read(path: Path) -> _Audit:
    with reading(path) as file:
        is_assessed = np.array([risk is not None for risk in file.column(SegmentRow, "risk")])
        return _Audit(file.all_geometries(SegmentRow), is_assessed, np.zeros_like(is_assessed))


def _beside(lines: Any, others: Any, counts: np.ndarray) -> np.ndarray:
    """Whether, along most of each line, the nearest of the others is one that counts."""
    matches = alongside(lines, others, SAME_ROAD_M)
    return ((matches != NONE) & counts[matches]).mean(axis=1) > 0.5
