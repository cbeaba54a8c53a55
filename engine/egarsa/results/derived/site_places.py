"""Keeping sites, and so their verdicts, at their places when the roads change."""

import json

import numpy as np

from egarsa.domain import Nearby, Network, Placement
from egarsa.geo.geodesy import metres_a_degree, turn
from egarsa.planning.context import END_ERROR_M
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import SiteRow

# A line with another id or direction takes a site only if it is so many times nearer.
OTHER_LINE_FACTOR = 5


def relocate_sites(file: ResultsFile, network: Network) -> None:
    """Finds each known site on roads that may have been redrawn, renamed or reversed."""
    sites = file.rows(SiteRow)
    nearby = network.nearby([tuple(point) for site in sites for point in json.loads(site.anchors)])
    for site, *pair in zip(sites, nearby[::2], nearby[1::2], strict=True):
        placed = (_likeliest(site, places) for places in pair)
        found = sorted(filter(None, placed), key=lambda placement: placement.station.road != site.road)
        site.road = found[0].station.road if found else None
        if found:
            site.route, half_m = found[0].station.route, (site.to_m - site.from_m) / 2
            chainages = [p.chain_m for p in found if (p.station.road, p.station.route) == (site.road, site.route)]
            middle_m = sum(chainages) / len(chainages)
            # The anchors are not exactly even about the middle, so a site that has hardly moved stays as it is.
            if abs(middle_m - half_m - site.from_m) > 0.05 * half_m:
                site.from_m, site.to_m = round(middle_m - half_m, 3), round(middle_m + half_m, 3)
    file.save(sites)


def _likeliest(site: SiteRow, places: list[Nearby]) -> Placement | None:
    """After a redraw, the nearest line may be the other carriageway."""
    first, second = np.array(json.loads(site.anchors))
    heading = np.degrees(np.arctan2(*((second - first) * metres_a_degree(first[1]))))
    costs = {}
    for number, near in enumerate(places):
        station, offset_m = near.placement.station, near.placement.offset_m
        is_reversed = abs(turn(heading, near.placement.road_heading)) > 90
        if not (near.one_way and is_reversed and offset_m > END_ERROR_M):
            is_as_before = (station.road, station.route) == (site.road, site.route) and not is_reversed
            costs[number] = offset_m * (1 if is_as_before else OTHER_LINE_FACTOR)
    return places[min(costs, key=costs.__getitem__)].placement if costs else None
