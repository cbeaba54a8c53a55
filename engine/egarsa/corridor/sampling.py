"""Cutting routes into segments, standing stations on them, and placing a camera among them."""

import math
from bisect import bisect
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import shapely

from egarsa.corridor.layers import read_lines
from egarsa.corridor.routes import GEOD, SHORTEST_M, Route, build_routes
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.survey import Placement, Segment, Station

MAX_STATIONS = 1_000_000


@dataclass(frozen=True)
class RoadOptions:
    layer: str | None = None
    where: str | None = None
    crs: str | None = None
    # Features that share its value are one road. Without it, each feature is a road.
    road_field: str | None = None
    spacing_m: float = 50.0
    segment_m: float = 100.0
    max_offset_m: float = 25.0

    def __post_init__(self) -> None:
        lengths = {"spacing": self.spacing_m, "segment length": self.segment_m, "offset": self.max_offset_m}
        for name, metres in lengths.items():
            if not 1 <= metres <= 100_000:
                raise InputError(f"The {name} is in metres, whatever the CRS: from 1 to 100,000, not {metres:g}.")


class Corridor:
    """The sampled roads."""

    def __init__(self, routes: list[Route], options: RoadOptions) -> None:
        length_m = sum(route.to_m - route.from_m for route in routes)
        if not routes:
            raise InputError("The roads are shorter than a centimetre. Check their CRS.")
        if length_m / min(options.spacing_m, options.segment_m) > MAX_STATIONS:
            raise InputError(
                f"{length_m / 1000:,.0f} km at this spacing is over {MAX_STATIONS:,} stations. "
                "Choose fewer roads, or a wider spacing."
            )
        self.options = options
        self.reach_m = options.spacing_m / 2 + options.max_offset_m
        self.segments: list[Segment] = []
        self.stations: list[Station] = []
        self._routes: dict[tuple[str, int], tuple[Route, list[Station]]] = {}
        for route in routes:
            self._sample(route)
        self._index = shapely.STRtree([segment.line for segment in self.segments])

    def _sample(self, route: Route) -> None:
        spacing = self.options.spacing_m
        starts = np.arange(route.from_m, route.to_m - SHORTEST_M, self.options.segment_m).tolist()
        grid = np.arange(route.from_m + spacing / 2, route.to_m, spacing)
        stations = []
        for from_m, to_m in pairwise([*(starts or [route.from_m]), route.to_m]):
            middle = (from_m + to_m) / 2
            segment_id = f"{route.road}:{route.number}:{from_m:.0f}"
            attributes = route.attributes[route.edge_at(middle)]
            line = route.between(from_m, to_m)
            self.segments.append(Segment(segment_id, route.road, route.number, from_m, to_m, line, attributes))
            for chain_m in grid[slice(*grid.searchsorted([from_m, to_m]))].tolist() or [middle]:
                station_id = f"{route.road}:{route.number}:{chain_m:.2f}"
                where = (chain_m, *route.point_at(chain_m), route.heading_at(chain_m))
                stations.append(Station(station_id, route.road, route.number, segment_id, *where))
        self.stations += stations
        self._routes[route.road, route.number] = route, stations

    def place(self, longitude: float, latitude: float) -> Placement | None:
        """The nearest point of the nearest road, with its nearest station; None if that is too far."""
        here = np.array([longitude, latitude])
        # Metres to a degree at this place. Over tens of metres, the ellipsoid is flat.
        bend = 1 - GEOD.es * math.sin(math.radians(latitude)) ** 2
        scale = math.radians(GEOD.a) * np.array(
            [math.cos(math.radians(latitude)) / bend**0.5, (1 - GEOD.es) / bend**1.5]
        )
        reach = self.options.max_offset_m / scale
        camera = shapely.Point(0, 0)
        nearby = {
            int(index): shapely.transform(self.segments[index].line, lambda points: (points - here) * scale)
            for index in sorted(self._index.query(shapely.box(*(here - reach), *(here + reach))))
        }
        index = min(nearby, key=lambda index: nearby[index].distance(camera), default=None)
        if index is None or (offset_m := nearby[index].distance(camera)) > self.options.max_offset_m:
            return None
        segment = self.segments[index]
        chain_m = segment.from_m + nearby[index].project(camera, normalized=True) * (segment.to_m - segment.from_m)
        route, stations = self._routes[segment.road, segment.route]
        after = bisect(stations, chain_m, key=lambda station: station.chain_m)
        station = min(stations[max(0, after - 1) : after + 1], key=lambda s: abs(s.chain_m - chain_m))
        return Placement(station, segment.segment_id, chain_m, offset_m, route.heading_at(chain_m))


def sample_roads(path: Path, options: RoadOptions, feedback: Feedback) -> Corridor:
    features = read_lines(path, options.layer, options.where, options.crs, feedback)
    return Corridor(build_routes(features, options.road_field, feedback), options)
