"""Keeping sites, and so their verdicts, at their places when the roads change."""

import json
from bisect import bisect_right
from collections import defaultdict
from functools import cache
from operator import itemgetter
from typing import Any

import shapely

from egarsa.domain import Frame, Nearby, Network, Placement, Status
from egarsa.geo.geodesy import GEOD, metres_a_degree
from egarsa.planning.context import END_ERROR_M
from egarsa.results.derived.site_ids import ANCHORS
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import FrameRow, SegmentRow, SiteRow

# A line that passes within so many metres of a site's anchor was not redrawn.
UNMOVED_M = 0.5

Route = tuple[str | None, int]


def relocate_sites(file: ResultsFile, network: Network, frames: list[Frame]) -> None:
    """Finds each known site on roads that may have been redrawn, renamed or reversed.

    The file must still hold the last layout's segments and frames. `frames` are the new ones.
    """
    sites = file.rows(SiteRow)
    nearby = network.nearby([tuple(point) for site in sites for point in json.loads(site.anchors)])
    moves = cache(lambda: _Moves(file, frames))
    for site, *pair in zip(sites, nearby[::2], nearby[1::2], strict=True):
        placed = [
            places[0].placement
            if places[0].placement.offset_m <= UNMOVED_M
            else _place_anchor(site, number, places, moves())
            for number, places in enumerate(pair)
            if places
        ]
        found = sorted(filter(None, placed), key=lambda placement: placement.station.road != site.road)
        site.road = found[0].station.road if found else None
        if found:
            site.route, half_m = found[0].station.route, (site.to_m - site.from_m) / 2
            chainages = [p.chain_m for p in found if _route(p) == (site.road, site.route)]
            middle_m = sum(chainages) / len(chainages)
            # The anchors are not exactly even about the middle, so a site that has hardly moved stays as it is.
            if abs(middle_m - half_m - site.from_m) > 0.05 * half_m:
                site.from_m, site.to_m = round(middle_m - half_m, 3), round(middle_m + half_m, 3)
    file.save(sites)


class _Moves:
    """Where the audited frames lay, and where they lie now."""

    def __init__(self, file: ResultsFile, frames: list[Frame]) -> None:
        rows = file.values(FrameRow, ["frame_id", "segment_id", "road", "route"], status=Status.AUDITED)
        before = {frame_id: (segment_id, (road, route)) for frame_id, segment_id, road, route in rows}
        # These are the new routes of each old segment's frames, and the old routes of each new segment's.
        self.went_to: dict[str, set[Route]] = defaultdict(set)
        self.came_from: dict[str, set[Route]] = defaultdict(set)
        for frame in frames:
            if frame.frame_id in before and frame.status is not Status.UNUSABLE:
                segment_id, route = before[frame.frame_id]
                self.went_to[segment_id].add(_route(frame.placement))
                self.came_from[frame.placement.segment_id].add(route)
        self.old_segments: dict[Route, list[tuple[float, str, Any]]] = defaultdict(list)
        segments = file.values(SegmentRow, ["road", "route", "from_m", "segment_id"])
        for (road, route, from_m, segment_id), line in zip(segments, file.all_geometries(SegmentRow), strict=True):
            self.old_segments[road, route].append((from_m, segment_id, line))

    def routes_of_frames_at(self, was_on: Route, chain_m: float, anchor: list[float]) -> set[Route]:
        """An anchor that lay off its site's line has none, since that line may have stood in for a missing road."""
        if not (along := self.old_segments[was_on]):
            return set()
        _, segment_id, line = along[max(0, bisect_right(along, chain_m, key=itemgetter(0)) - 1)]
        around = shapely.linestrings((shapely.get_coordinates(line) - anchor) * metres_a_degree(anchor[1]))
        return self.went_to[segment_id] if shapely.distance(around, shapely.Point(0, 0)) <= END_ERROR_M else set()


def _place_anchor(site: SiteRow, number: int, places: list[Nearby], moves: _Moves) -> Placement | None:
    """It goes to the nearest line, unless the frames show that to be another road, such as the other carriageway."""
    anchors, was_on = json.loads(site.anchors), (site.road, site.route)
    chain_m = site.from_m + ANCHORS[number] * (site.to_m - site.from_m)
    followed = moves.routes_of_frames_at(was_on, chain_m, anchors[number])
    if near := next((near for near in places if _route(near.placement) in followed), None):
        # The anchor moves onto the new line, so that the next run finds it there.
        longitude, latitude = anchors[number]
        longitude, latitude, _ = GEOD.fwd(longitude, latitude, near.placement.road_heading - 90, near.right_m)
        anchors[number] = [round(longitude, 7), round(latitude, 7)]
        site.anchors = json.dumps(anchors)
        return near.placement
    for placement in (near.placement for near in places):
        earlier = moves.came_from[placement.segment_id]
        if placement.offset_m <= END_ERROR_M or not earlier or was_on in earlier:
            return placement
    return None


def _route(placement: Placement) -> Route:
    return placement.station.road, placement.station.route
