"""Features to roads, and a road's pieces to routes that can be measured along."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import geopandas
import numpy as np
import shapely
from pyproj import Geod
from shapely import LineString

from egarsa.errors import InputError
from egarsa.feedback import Feedback

GEOD = Geod(ellps="WGS84")
# A remainder shorter than this is none.
SHORTEST_M = 0.01
# A heading is taken over this much road to each side, so that a kink in the digitising does not swing it.
HEADING_REACH_M = 5.0

Point = tuple[float, float]
Attributes = dict[str, Any]


class Route:
    """An unbroken line of one road. Its chainage runs from `from_m` to `to_m`."""

    def __init__(
        self, road: str, number: int, from_m: float, points: list[Point], attributes: list[Attributes]
    ) -> None:
        self.road, self.number, self.from_m = road, number, from_m
        self.points = points
        # Of each edge's feature.
        self.attributes = attributes
        longitudes, latitudes = np.array(points).T
        self.azimuths, _, lengths = GEOD.inv(longitudes[:-1], latitudes[:-1], longitudes[1:], latitudes[1:])
        self.chainages = from_m + np.concatenate([[0], np.cumsum(lengths)])
        self.to_m = float(self.chainages[-1])

    def edge_at(self, chain_m: float) -> int:
        return min(max(int(self.chainages.searchsorted(chain_m, "right")) - 1, 0), len(self.points) - 2)

    def point_at(self, chain_m: float) -> Point:
        edge = self.edge_at(chain_m)
        longitude, latitude, _ = GEOD.fwd(*self.points[edge], self.azimuths[edge], chain_m - self.chainages[edge])
        return float(longitude), float(latitude)

    def heading_at(self, chain_m: float) -> float:
        behind = self.point_at(max(self.from_m, chain_m - HEADING_REACH_M))
        ahead = self.point_at(min(self.to_m, chain_m + HEADING_REACH_M))
        return GEOD.inv(*behind, *ahead)[0] % 360

    def between(self, from_m: float, to_m: float) -> LineString:
        first, last = self.chainages.searchsorted([from_m + 1e-6, to_m - 1e-6])
        return LineString([self.point_at(from_m), *self.points[first:last], self.point_at(to_m)])


@dataclass(frozen=True)
class _Piece:
    line: LineString
    attributes: Attributes


def build_routes(features: geopandas.GeoDataFrame, road_field: str | None, feedback: Feedback) -> list[Route]:
    table = features.drop(columns=features.geometry.name).convert_dtypes()
    if road_field and road_field not in table:
        raise InputError(f"The roads have no field {road_field}. Their fields are: {', '.join(table.columns)}.")
    rows = table.astype(object).where(table.notna(), None).to_dict("index")
    roads: dict[str, list[_Piece]] = defaultdict(list)
    for feature_id, geometry in features.geometry.items():
        attributes = rows.get(feature_id, {})
        given = attributes[road_field] if road_field else None
        road = ("" if given is None else str(given).strip()) or f"feature {feature_id}"
        roads[road] += [_Piece(part, attributes) for part in shapely.get_parts(geometry) if part.length]
    return [route for road, pieces in roads.items() for route in _join(road, pieces, feedback)]


def _join(road: str, pieces: list[_Piece], feedback: Feedback) -> Iterator[Route]:
    """Joins pieces that meet end to end. A route runs the way that most of its edges were drawn."""
    distinct: dict[LineString, _Piece] = {}
    for piece in pieces:
        distinct.setdefault(piece.line.normalize(), piece)
    if len(distinct) < len(pieces):
        feedback.warning(f"The road {road} holds the same line more than once. It is counted once.")
    pieces = list(distinct.values())
    piece_of = {edge: index for index, piece in enumerate(pieces) for edge in pairwise(piece.line.coords)}

    lines = []
    for line in shapely.get_parts(shapely.line_merge(shapely.MultiLineString([p.line for p in pieces]))):
        points = list(line.coords)
        if 2 * sum(edge in piece_of for edge in pairwise(points)) < len(points) - 1:
            points.reverse()
        owners = [piece_of[edge if edge in piece_of else edge[::-1]] for edge in pairwise(points)]
        lines.append((owners, points))

    number, from_m = 1, 0.0
    for owners, points in sorted(lines, key=lambda line: min(line[0])):
        route = Route(road, number, from_m, points, [pieces[owner].attributes for owner in owners])
        if route.to_m - from_m >= SHORTEST_M:
            yield route
            number, from_m = number + 1, route.to_m
