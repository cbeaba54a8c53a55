"""Cutting routes into segments, standing stations on them, and placing cameras among them."""

from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter
from pathlib import Path

import geopandas
import numpy as np
import shapely

from egarsa.corridor.layers import read_lines
from egarsa.corridor.m_values import DOWNHILL
from egarsa.corridor.measuring import Indices, RouteGeometry, counting
from egarsa.corridor.one_way import one_way_directions
from egarsa.corridor.options import RoadOptions
from egarsa.corridor.roads import SHORTEST_M, build_routes, feature_attributes
from egarsa.domain import Nearby, Placement, Section, Segment, Station
from egarsa.errors import InputError
from egarsa.feedback import Feedback, first_few
from egarsa.geo.crs import parse_crs, to_wgs84
from egarsa.geo.geodesy import Floats, metres_a_degree

MAX_STATIONS = 4_000_000
# A road that runs this far between two vertices has probably had one dragged away.
LONGEST_EDGE_M = 20_000
PLACED_AT_A_TIME = 20_000


class Corridor:
    """The sampled roads."""

    def __init__(self, features: geopandas.GeoDataFrame, options: RoadOptions, feedback: Feedback, name: str) -> None:
        lines = to_wgs84(features[[features.geometry.name]], options.crs, name).geometry
        own_crs = options.export_crs or options.crs
        self.crs: str = parse_crs(own_crs or str(features.crs)).to_2d().to_wkt()
        self.options, self._drawn = options, lines
        self.spacing_m = options.spacing_m
        if DOWNHILL in features:
            lines = geopandas.GeoSeries(lines.mask(features[DOWNHILL], lines.reverse()))
        self.attributes = feature_attributes(features.drop(columns=DOWNHILL, errors="ignore"))
        self.routes = build_routes(lines, self.attributes, options, feedback, DOWNHILL in features)
        if not self.routes:
            raise InputError("The roads are shorter than a centimetre. Check their CRS.")
        self.geometry = geometry = RouteGeometry(self.routes)
        self.from_m = np.array([route.from_m for route in self.routes])
        if straight := sorted({self.routes[i].road for i in geometry.owners[:-1][geometry.edges_m > LONGEST_EDGE_M]}):
            feedback.warning(
                f"These roads run up to {geometry.edges_m.max() / 1000:,.0f} km straight from one vertex to the next. "
                f"A vertex may be far off its road: {first_few(straight)}."
            )
        if geometry.lengths_m.sum() / min(options.spacing_m, options.segment_m) > MAX_STATIONS:
            raise InputError(
                f"{geometry.lengths_m.sum() / 1000:,.0f} km at this spacing is over {MAX_STATIONS:,} stations. "
                "Choose fewer roads, or a wider spacing."
            )
        self._sample()

    def _sample(self) -> None:
        geometry, segment_m = self.geometry, self.options.segment_m
        counts = np.maximum(1, np.ceil((geometry.lengths_m - SHORTEST_M) / segment_m).astype(np.intp))
        routes, places = counting(counts)
        starts = places.astype(np.float64) * segment_m
        ends = np.where(places == counts[routes] - 1, geometry.lengths_m[routes], (places + 1.0) * segment_m)
        holders, metres = self._stand_stations(counts, (starts + ends) / 2)
        self._spans, self._lines = (routes, starts, ends), geometry.lines_between(routes, starts, ends)
        self._stations = routes[holders], geometry.starts[routes[holders]] + metres

        # A route's last station also serves what is left after it, which can be nearly a whole spacing.
        last = np.append(np.diff(routes[holders]) > 0, True)
        self.reach_m = max(self.spacing_m / 2, (geometry.lengths_m - metres[last]).max()) + self.options.max_offset_m

        self.segments = [
            Segment(f"{r.road}:{r.number}:{from_m:.0f}", r.road, r.number, from_m, to_m, line, self.attributes[f], n)
            for r, from_m, to_m, line, f, n in zip(
                map(self.routes.__getitem__, routes.tolist()),
                (self.from_m[routes] + starts).tolist(),
                (self.from_m[routes] + ends).tolist(),
                self._lines,
                geometry.features[geometry.edges_at(routes, (starts + ends) / 2)].tolist(),
                np.bincount(holders).tolist(),
                strict=True,
            )
        ]
        held = [self.segments[holder] for holder in holders.tolist()]
        chainages = (self.from_m[routes[holders]] + metres).tolist()
        # Column by column, which is twice as fast.
        self.stations = list(
            map(
                Station,
                [f"{s.road}:{s.route}:{chain_m:.2f}" for s, chain_m in zip(held, chainages, strict=True)],
                *(map(attrgetter(name), held) for name in ("road", "route", "segment_id")),
                chainages,
                *geometry.points_at(routes[holders], metres).T.tolist(),
                geometry.headings_at(routes[holders], metres).tolist(),
            )
        )

    def _stand_stations(self, counts: Indices, middles: Floats) -> tuple[Indices, Floats]:
        """Each station's segment, and its metres from the route's start. A segment with none gets one mid-way."""
        # Less a hair, so that rounding does not decide whether a station stands on a route's very end.
        routes, places = counting(np.ceil((self.geometry.lengths_m - 1e-3) / self.spacing_m - 0.5).astype(np.intp))
        metres = (places + 0.5) * self.spacing_m
        within = np.minimum(metres // self.options.segment_m, counts[routes] - 1).astype(np.intp)
        holders = (counts.cumsum() - counts)[routes] + within
        bare = np.flatnonzero(np.bincount(holders, minlength=len(middles)) == 0)
        holders, metres = np.append(holders, bare), np.append(metres, middles[bare])
        order = holders.argsort(kind="stable")
        return holders[order], metres[order]

    def sections(self) -> list[Section]:
        lines = self.geometry
        starts = np.flatnonzero((np.diff(lines.owners, prepend=-1) != 0) | (np.diff(lines.features, prepend=-1) != 0))
        starts = np.union1d(starts, lines.first)
        routes = lines.owners[starts]
        ends = np.minimum(np.append(starts[1:], len(lines.along)), lines.last[routes])
        from_m, to_m = (
            (self.from_m[routes] + lines.along[at] - lines.starts[routes]).round(3) for at in (starts, ends)
        )
        segment_starts = lines.starts[self._spans[0]] + self._spans[1]
        at_middle = segment_starts.searchsorted((lines.along[starts] + lines.along[ends]) / 2, "right") - 1
        return [
            Section(route.road, route.number, start_m, end_m, self.attributes[feature], self._one_way[segment])
            for route, feature, start_m, end_m, segment in zip(
                map(self.routes.__getitem__, routes.tolist()),
                *(a.tolist() for a in (lines.features[starts], from_m, to_m, at_middle)),
                strict=True,
            )
        ]

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(self._lines)

    def nearby(self, positions: Sequence[tuple[float, float]]) -> list[list[Nearby]]:
        """For each camera, a place on each pass of each road within reach. The nearest comes first."""
        found: list[list[Nearby]] = [[] for _ in positions]
        for first in range(0, len(positions), PLACED_AT_A_TIME):
            cameras, segments, shares, feet = self._feet(np.array(positions[first : first + PLACED_AT_A_TIME]))
            if not len(cameras):
                continue
            routes, starts, ends = self._spans[0][segments], self._spans[1][segments], self._spans[2][segments]
            metres = starts + shares * (ends - starts)
            headings, offsets = self.geometry.headings_at(routes, metres), np.hypot(*feet.T)
            sides = feet[:, 1] * np.sin(np.radians(headings)) - feet[:, 0] * np.cos(np.radians(headings))
            columns = (
                *(cameras, segments, self._nearest_stations(routes, metres), sides),
                np.minimum(metres, self.geometry.lengths_m[routes] - metres),
                *(self.from_m[routes] + metres, offsets, headings),
            )
            for camera, segment, station, right_m, end_m, *where in zip(*(c.tolist() for c in columns), strict=True):
                placement = Placement(self.stations[station], self.segments[segment].segment_id, *where)
                found[first + camera].append(Nearby(placement, right_m, end_m, self._one_way[segment]))
        return found

    @cached_property
    def _one_way(self) -> list[int]:
        routes, starts, ends = self._spans
        features = self.geometry.features[self.geometry.edges_at(routes, (starts + ends) / 2)]
        return one_way_directions(self._lines, features, self._drawn, self.attributes).tolist()

    def _feet(self, cameras: Floats) -> tuple[Indices, Indices, Floats, Floats]:
        """Returns pairs of a camera and a segment, the share of the segment behind the camera, and the way to there."""
        scales, origin = metres_a_degree(cameras[:, 1]), shapely.Point(0, 0)
        reach = self.options.max_offset_m / scales
        camera_ids, segments = self._index.query(shapely.box(*(cameras - reach).T, *(cameras + reach).T))
        # Each nearby segment is redrawn in metres around its camera.
        points, pairs = shapely.get_coordinates(self._lines[segments], return_index=True)
        local = shapely.set_coordinates(
            self._lines[segments], (points - cameras[camera_ids[pairs]]) * scales[camera_ids[pairs]]
        )
        offsets, shares = shapely.distance(local, origin), shapely.line_locate_point(local, origin, normalized=True)
        order = np.lexsort((segments, offsets.round(6), camera_ids))
        order = order[offsets[order] <= self.options.max_offset_m]
        # A segment's end counts only where no other point of its route is nearer.
        kept = (shares[order] > 0) & (shares[order] < 1)
        kept[
            np.unique(camera_ids[order] * len(self.routes) + self._spans[0][segments[order]], return_index=True)[1]
        ] = True
        best = order[kept]
        feet = shapely.get_coordinates(shapely.line_interpolate_point(local[best], shares[best], normalized=True))
        return camera_ids[best], segments[best], shares[best], feet

    def _nearest_stations(self, routes: Indices, metres: Floats) -> Indices:
        owners, along = self._stations
        here = self.geometry.starts[routes] + metres
        first, last = owners.searchsorted(routes), owners.searchsorted(routes, "right") - 1
        before, after = ((along.searchsorted(here) + step).clip(first, last) for step in (-1, 0))
        return np.where(np.abs(along[before] - here) <= np.abs(along[after] - here), before, after)


def sample_roads(path: Path, options: RoadOptions, feedback: Feedback) -> Corridor:
    return Corridor(read_lines(path, options, feedback), options, feedback, str(path))
