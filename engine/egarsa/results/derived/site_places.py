"""Keeping sites, and so their verdicts, at their places when the roads change."""

import json
from collections import Counter, defaultdict

from egarsa.domain import Frame, Nearby, Network, Placement, Status
from egarsa.planning.context import END_ERROR_M
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import FrameRow, SiteRow

# A line that passes within so many metres of a site's anchor was not redrawn.
UNMOVED_M = 0.5
# Where no frames tell, a line with another id takes a site only if it is so many times nearer.
OTHER_ID_FACTOR = 5

Route = tuple[str | None, int]
# For each new route, how many of its frames lay on each old one.
Origins = dict[Route, Counter[Route]]


def origins_of_routes(file: ResultsFile, frames: list[Frame]) -> Origins:
    """Call it before the file's frames are replaced."""
    rated = file.values(FrameRow, ["frame_id", "road", "route"], status=Status.AUDITED)
    before = {frame_id: (road, route) for frame_id, road, route in rated}
    origins: Origins = defaultdict(Counter)
    for frame in frames:
        if frame.frame_id in before and frame.status is not Status.UNUSABLE:
            origins[_route(frame.placement)][before[frame.frame_id]] += 1
    return origins


def relocate_sites(file: ResultsFile, network: Network, origins: Origins) -> None:
    """Finds each known site on roads that may have been redrawn, renamed or reversed."""
    sites = file.rows(SiteRow)
    nearby = network.nearby([tuple(point) for site in sites for point in json.loads(site.anchors)])
    for site, *pair in zip(sites, nearby[::2], nearby[1::2], strict=True):
        placed = [_likeliest((site.road, site.route), places, origins) for places in pair]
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


def _likeliest(was_on: Route, places: list[Nearby], origins: Origins) -> Placement | None:
    """After a redraw, the nearest line may be the other carriageway. So a site goes where its route's frames went."""
    ranked = []
    for placement in (near.placement for near in places):
        route, offset_m = _route(placement), placement.offset_m
        frames = origins.get(route, Counter())
        if frames[was_on] or not frames or offset_m <= END_ERROR_M:
            metres = offset_m * (1 if route == was_on else OTHER_ID_FACTOR)
            ranked.append(((offset_m > UNMOVED_M, -frames[was_on], metres), placement))
    return min(ranked, key=lambda own: own[0])[1] if ranked else None


def _route(placement: Placement) -> Route:
    return placement.station.road, placement.station.route
