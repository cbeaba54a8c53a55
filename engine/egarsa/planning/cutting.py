"""Cutting segments into pieces that each lie in one of the agency's sections or districts. All is in metres."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from egarsa.planning.context import NONE
from egarsa.planning.estimate import Integers

# A line that leaves a piece by more than this share of its length crosses it, at 30° or more.
MOST_DIVERGENCE = 0.2
DRAWING_ERROR_M = 2
# Lines that are equally near a piece, to so many metres, are both on it.
TIE_M = 0.5


@dataclass
class Cut:
    """Segments in pieces: each piece's segment, its two ends as shares of that, and its one group or NONE."""

    segments: Integers
    spans: np.ndarray
    groups: Integers


def cut_at_features(segments: Any, features: Any, within_m: float) -> tuple[Cut, np.ndarray]:
    """Cuts segments at the borders of polygons or the ends of lines. A piece goes to the first feature that has it.

    Also returns for each feature the metres that it has, but that went to an earlier one.
    """
    are_areas, tree = (shapely.get_dimensions(features) == 2).any(), shapely.STRtree(segments)
    borders = shapely.boundary(features)
    if are_areas:
        near, cut = tree.query(borders, "intersects")
        places, pairs = shapely.get_coordinates(shapely.intersection(borders[near], segments[cut]), return_index=True)
        cut, points = cut[pairs], shapely.points(places)
    else:
        ends = np.asarray(shapely.points(shapely.get_coordinates(borders)))
        near, cut = tree.query(ends, "dwithin", within_m)
        points = ends[near]
    owners, spans = split(len(segments), cut, shapely.line_locate_point(segments[cut], points, normalized=True))
    lengths_m = shapely.length(segments)[owners] * np.diff(spans)[:, 0]

    def points_at(share: float) -> Any:
        return shapely.line_interpolate_point(segments[owners], spans @ [1 - share, share], normalized=True)

    if are_areas:
        # A road along a border lies in both, even where rounding puts it between them.
        found, pieces = shapely.STRtree(points_at(0.5)).query(shapely.buffer(features, 1e-3), "intersects")
    else:
        found, pieces = _lines_along(features, [points_at(share) for share in (0.1, 0.5, 0.9)], lengths_m, within_m)
    groups = np.full(len(owners), len(features))
    np.minimum.at(groups, pieces, found)
    yielded_m = np.bincount(found, lengths_m[pieces] * (found != groups[pieces]), len(features))
    return Cut(owners, spans, np.where(groups < len(features), groups, NONE)), yielded_m


def _lines_along(lines: Any, points: list[Any], lengths_m: np.ndarray, within_m: float) -> tuple[Integers, Integers]:
    """Returns pairs of a line and a piece that it is nearest to. `points` are the pieces' first, middle and last."""
    shapely.prepare(lines)
    found, pieces = shapely.STRtree(points[1]).query(lines, "dwithin", within_m)
    first, middle, last = (shapely.distance(lines[found], own[pieces]) for own in points)
    is_beyond_the_end = shapely.distance(shapely.boundary(lines)[found], points[1][pieces]) <= middle + 1e-6
    crosses = np.maximum(first, last) - middle > MOST_DIVERGENCE * lengths_m[pieces] + DRAWING_ERROR_M
    distances = np.where(is_beyond_the_end | crosses, np.nan, (first + middle + last) / 3)
    nearest = np.full(len(lengths_m), np.inf)
    np.fmin.at(nearest, pieces, distances)
    chosen = distances <= nearest[pieces] + TIE_M
    return found[chosen], pieces[chosen]


def split(count: int, cut: Integers, shares: np.ndarray) -> tuple[Integers, np.ndarray]:
    """Splits `count` segments, those in `cut` at these shares. Returns each piece's segment, and its two shares."""
    inner = (shares > 1e-6) & (shares < 1 - 1e-6)
    starts = np.unique(
        np.column_stack([np.append(np.arange(count), cut[inner]), np.append(np.zeros(count), shares[inner].round(8))]),
        axis=0,
    )
    ends = np.where(np.diff(starts[:, 0], append=-1) == 0, np.roll(starts[:, 1], -1), 1)
    return starts[:, 0].astype(np.intp), np.column_stack([starts[:, 1], ends])
