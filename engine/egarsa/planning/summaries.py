"""Adding an audit up by the agency's own sections, roads or districts. Every metre goes to exactly one group."""

from dataclasses import dataclass

import numpy as np

from egarsa.audit.vocabulary import LEVELS
from egarsa.planning.estimate import UNKNOWN, Integers
from egarsa.planning.priority import LOWEST
from egarsa.planning.smoothing import Floats


@dataclass(frozen=True)
class Pieces:
    """Segments, cut at the groups' boundaries. Each piece has its segment's ratings."""

    group: Integers
    length_m: Floats
    # These are UNKNOWN, 0 and NaN where the segment is not assessed.
    risk: Integers
    priority: Integers
    est: Floats
    severities: Integers
    # A number for the piece's site, or -1.
    site: Integers


@dataclass(frozen=True)
class Totals:
    """Each array has a row for each group."""

    length_m: Floats
    unknown_m: Floats
    # These have a column for each level, priority and category.
    risk_m: Floats
    priority_m: Floats
    hazard_m: Floats
    # The mean over the assessed road, or NaN.
    est: Floats
    sites: Integers


def add_up(pieces: Pieces, groups: int) -> Totals:
    def metres(*chosen: np.ndarray) -> Floats:
        return np.column_stack([np.bincount(pieces.group, pieces.length_m * own, groups) for own in chosen])

    length_m, unknown_m, weighted = metres(
        np.ones(len(pieces.group)), pieces.risk == UNKNOWN, np.nan_to_num(pieces.est)
    ).T
    assessed_m = metres(pieces.risk != UNKNOWN)[:, 0]
    return Totals(
        length_m=length_m,
        unknown_m=unknown_m,
        risk_m=metres(*(pieces.risk == level.rank for level in LEVELS)),
        priority_m=metres(*(pieces.priority == priority for priority in range(1, LOWEST + 1))),
        hazard_m=metres(*(pieces.severities > 0).T),
        est=np.divide(weighted, assessed_m, out=np.full(groups, np.nan), where=assessed_m > 0),
        sites=_sites(pieces, groups),
    )


def _sites(pieces: Pieces, groups: int) -> Integers:
    """A site counts once, in the group that has most of it."""
    own = pieces.site >= 0
    pairs, places = np.unique(pieces.site[own] * groups + pieces.group[own], return_inverse=True)
    longest_first = pairs[np.argsort(-np.bincount(places, pieces.length_m[own]).round(3), kind="stable")]
    return np.bincount(
        longest_first[np.unique(longest_first // groups, return_index=True)[1]] % groups, minlength=groups
    )
