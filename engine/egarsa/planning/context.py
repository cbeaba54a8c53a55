"""Attaching other features to segments. All geometries are in metres."""

from typing import Any

import numpy as np
import shapely

from egarsa.planning.estimate import Integers

NONE = -1
# A redrawn road may lie so many metres from its old line.
REDRAWN_M = 20
# A line from a GPS receiver wanders by so many metres, also where two of its segments meet.
END_ERROR_M = 3


def nearest_segments(segments: Any, points: Any, within_m: float) -> Integers:
    """Returns each point's nearest segment, or NONE. A point that is as near to two goes to the first."""
    found, nearest = shapely.STRtree(segments).query_nearest(points, max_distance=max(within_m, 1e-6))
    owners = np.full(len(points), len(segments))
    np.minimum.at(owners, found, nearest)
    return np.where(owners < len(segments), owners, NONE)


def count_features(segments: Any, features: Any, within_m: float) -> Integers:
    """A point counts once, on its nearest segment. A line or a polygon counts on every segment near it."""
    is_point = shapely.get_dimensions(features) == 0
    owners = nearest_segments(segments, features[is_point], within_m)
    near = shapely.STRtree(segments).query(features[~is_point], "dwithin", within_m)[1]
    return np.bincount(np.append(owners[owners != NONE], near), minlength=len(segments))


def sum_values(segments: Any, points: Any, values: list[float], within_m: float) -> np.ndarray:
    """Each point's value counts once, on its nearest segment."""
    owners, numbers = nearest_segments(segments, points, within_m), np.array(values)
    sums = np.zeros(len(segments), numbers.dtype)
    np.add.at(sums, owners[owners != NONE], numbers[owners != NONE])
    return sums


def value_sources(segments: Any, routes: Integers, features: Any, within_m: float) -> Integers:
    """Returns for each segment the feature whose value it takes, or NONE.

    That is the polygon that it lies in, the line that runs along it, or the nearest point on its route.
    """
    if (shapely.get_dimensions(features) == 0).all():
        return _along_routes(nearest_segments(segments, features, within_m), routes)
    first, middle, last = (shapely.line_interpolate_point(segments, at, normalized=True) for at in (0.25, 0.5, 0.75))
    shapely.prepare(features)
    near, owners = shapely.STRtree(middle).query(features, "dwithin", within_m)
    inside = shapely.intersects(features[near], middle[owners])
    distances = np.zeros(len(near))
    distances[~inside] = shapely.distance(features[near[~inside]], middle[owners[~inside]])
    # A line that only crosses the road is near the middle of a segment, and far from its other parts.
    lines = shapely.get_dimensions(features)[near] == 1
    distances[lines] = np.maximum(*(shapely.distance(features[near[lines]], at[owners[lines]]) for at in (first, last)))
    reach = np.where(lines, np.minimum(within_m, np.maximum(0.2 * shapely.length(segments)[owners], 10)), within_m)
    order = np.lexsort((near, distances))
    order = order[distances[order] <= reach[order]]
    sources = np.full(len(segments), NONE)
    sources[owners[order[::-1]]] = near[order[::-1]]
    return sources


def alongside(segments: Any, others: Any, within_m: float) -> Integers:
    """Returns for five points along each segment the other segment that runs beside it there, or NONE."""
    return alongside_which_way(segments, others, within_m)[0]


def alongside_which_way(segments: Any, others: Any, within_m: float) -> tuple[Integers, np.ndarray]:
    """Also returns whether that other segment is drawn the same way."""
    shares = np.tile([0.1, 0.3, 0.5, 0.7, 0.9], len(segments))
    lines = np.repeat(segments, 5)
    points = shapely.line_interpolate_point(lines, shares, normalized=True)
    near, owners = shapely.STRtree(others).query(points, "dwithin", within_m)
    here = directions(lines, shares * shapely.length(lines))[near]
    metres = shapely.line_locate_point(others[owners], points[near])
    there, nearest = directions(others[owners], metres), shapely.line_interpolate_point(others[owners], metres)
    offsets = shapely.get_coordinates(points[near]) - shapely.get_coordinates(nearest)
    distances = np.linalg.norm(offsets, axis=1)
    # A road that only crosses is near too, and runs another way. One that has ended lies ahead or behind.
    cosines = (here * there).sum(axis=1)
    is_beside = abs(cosines) > np.cos(np.radians(35))
    at_an_end = (metres < 1e-3) | (metres > shapely.length(others)[owners] - 1e-3)
    is_beside &= ~at_an_end | (abs((offsets * there).sum(axis=1)) <= np.maximum(0.7 * distances, END_ERROR_M))
    order = np.argsort(-distances)
    order = order[is_beside[order]]
    found, same_way = np.full(len(points), NONE), np.ones(len(points), bool)
    found[near[order]], same_way[near[order]] = owners[order], cosines[order] > 0
    return found.reshape(-1, 5), same_way.reshape(-1, 5)


def directions(lines: Any, metres: np.ndarray) -> np.ndarray:
    """Returns a unit vector along each line, at so many metres from its start."""
    behind, ahead = (shapely.line_interpolate_point(lines, (metres + step).clip(min=0)) for step in (-10, 10))
    steps = shapely.get_coordinates(ahead) - shapely.get_coordinates(behind)
    return steps / np.linalg.norm(steps, axis=1, keepdims=True).clip(min=1e-9)


def _along_routes(owners: Integers, routes: Integers) -> Integers:
    points = np.flatnonzero(owners != NONE)
    if not len(points):
        return np.full(len(routes), NONE)
    points = points[owners[points].argsort(kind="stable")]
    here = np.arange(len(routes))
    candidates = points[(owners[points].searchsorted(here) + np.array([[-1], [0]])).clip(0, len(points) - 1)]
    steps = np.where(routes[owners[candidates]] == routes, abs(owners[candidates] - here), np.inf)
    return np.where(np.isfinite(steps.min(axis=0)), candidates[steps.argmin(axis=0), here], NONE)
