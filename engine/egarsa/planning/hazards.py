"""Which hazards set a place apart. A few are in nearly every answer, and say nothing about where to go."""

from dataclasses import dataclass

import numpy as np

from egarsa.audit.vocabulary import CATEGORIES, LEVELS, SEVERITY_ORDER, VOCABULARY, Category, Risk
from egarsa.planning.estimate import Integers

# These are shares of the rated segments. A hazard is distinctive below the first, rare below the second, and common
# above the last.
DISTINCTIVE_SHARE, RARE_SHARE, COMMON_SHARE = 0.35, 0.1, 0.5
# Shares are taken as if the audit had so many more segments, since a short one cannot show what is common.
UNSEEN_SEGMENTS = 10
MOST_LISTED = 4
SEVERE = SEVERITY_ORDER[Risk.HIGH]


@dataclass(frozen=True)
class Prevalence:
    # For each severity, as in SEVERITY_ORDER, and each category: the share of segments that have it or a worse one.
    shares: list[list[float]]

    @classmethod
    def of(cls, severities: Integers) -> "Prevalence":
        """`severities` has a row for each rated segment."""
        counts = (severities >= np.arange(SEVERE + 1)[:, None, None]).sum(axis=1)
        return cls((counts / (len(severities) + UNSEEN_SEGMENTS)).tolist())

    def common(self) -> list[Category]:
        return [category for category, share in zip(CATEGORIES, self.shares[1], strict=True) if share > COMMON_SHARE]

    def distinctive(self, severities: list[int]) -> list[tuple[Category, Risk]]:
        """Returns a site's uncommon hazards: the most severe first, and of those the rarest."""
        found = sorted(
            (-severity, self.shares[severity][index], index)
            for index, severity in enumerate(severities)
            if severity > 0 and (self.shares[severity][index] < DISTINCTIVE_SHARE or self.is_spot(index, severity))
        )
        return [(CATEGORIES[index], LEVELS[-severity - 1]) for severity, _, index in found[:MOST_LISTED]]

    def is_spot(self, index: int, severity: int = SEVERE) -> bool:
        """Whether this hazard is listed wherever it is severe, whatever the priority there."""
        always = VOCABULARY["categories"][CATEGORIES[index]].get("always_a_spot", False)
        return severity == SEVERE and (always or self.shares[SEVERE][index] < RARE_SHARE)


def runs(marked: np.ndarray, routes: Integers) -> list[tuple[int, int]]:
    """Returns the start and the end of each run of marked segments on one route."""
    continues = np.append(False, marked[1:] & marked[:-1] & (routes[1:] == routes[:-1]))
    starts, lasts = np.flatnonzero(marked & ~continues), np.flatnonzero(marked & ~np.append(continues[1:], False))
    return list(zip(starts.tolist(), (lasts + 1).tolist(), strict=True))
