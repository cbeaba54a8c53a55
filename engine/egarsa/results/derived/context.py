"""The segments' columns that follow from their place: the user's context, and the radius of their curves."""

import json

import numpy as np
import shapely

from egarsa.planning.estimate import Integers, numbered
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import ContextFeatureRow, ContextRow, SegmentRow

# So many segments are measured at a time, give or take a route.
MEASURED_AT_A_TIME = 20_000


def refresh_context(file: ResultsFile, context: ContextRow) -> list[object]:
    """Returns each segment's value."""
    # These are imported here, because a review needs neither PROJ nor GDAL.
    from egarsa.geo.layers import in_metres
    from egarsa.planning.context import NONE, count_features, sum_values, value_sources

    stored = file.values(ContextFeatureRow, ["wkb", "value"], name=context.name)
    segments, features = in_metres(file.all_geometries(SegmentRow), shapely.from_wkb([wkb for wkb, _ in stored]))
    known = [json.loads(value) for _, value in stored] if context.field else []
    if context.field and context.is_point_count:
        values = sum_values(segments, features, known, context.within_m).tolist()
    elif context.field:
        sources = value_sources(segments, route_numbers(file), features, context.within_m).tolist()
        values = [None if source == NONE else known[source] for source in sources]
    else:
        values = count_features(segments, features, context.within_m).tolist()
    file.set_column(SegmentRow, context.name, values, context.sql_type)
    return values


def refresh_radii(file: ResultsFile) -> None:
    lines, routes = file.all_geometries(SegmentRow), route_numbers(file)
    starts = np.unique(routes.searchsorted(routes[::MEASURED_AT_A_TIME]))[1:]
    parts = zip(np.split(lines, starts), np.split(routes, starts), strict=True)
    found = np.concatenate([_tightest_radii(*part) for part in parts]).round().tolist()
    file.set_column(SegmentRow, "radius_m", (radius if radius < np.inf else None for radius in found))


def route_numbers(file: ResultsFile) -> Integers:
    return numbered(file.values(SegmentRow, ["road", "route"]))


def _tightest_radii(lines: np.ndarray, routes: Integers) -> np.ndarray:
    from egarsa.geo.geodesy import in_space
    from egarsa.planning.curves import STEP_M, radii

    degrees, owners = shapely.get_coordinates(lines, return_index=True)
    vertices, route = in_space(degrees), routes[owners] - routes[0]
    # The routes are laid end to end, with a step between them.
    edges = np.where(np.diff(route) == 0, np.linalg.norm(np.diff(vertices, axis=0), axis=1), STEP_M)
    along = np.append(0, edges.cumsum())
    places = np.arange(0, along[-1], STEP_M)
    at = along.searchsorted(places, "right") - 1
    first, last = route.searchsorted(route[at]), route.searchsorted(route[at], "right") - 1
    points = np.column_stack([np.interp(places, along, values) for values in vertices.T])
    tightest = np.full(len(lines), np.inf)
    np.minimum.at(tightest, owners[at], radii(points, np.minimum(places - along[first], along[last] - places)))
    return tightest
