"""Recording where sites lie, before a new layout replaces the last one."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from operator import itemgetter
from typing import Any

import shapely

from egarsa.geo.geodesy import metres_a_degree
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.origin import Origin, steps
from egarsa.results.store.schema import FrameRow, SectionRow, SegmentRow, SiteRow, VerdictRow


def update_origins(file: ResultsFile, sites: list[SiteRow], verdicts: dict[str, VerdictRow]) -> list[Origin]:
    """Gives each site its origin, and returns them. An origin lasts until the site gets other ends or a new verdict."""
    placed = [site for site in sites if site.road]
    present = dict(zip((site.site_id for site in placed), _present_origins(file, placed), strict=True))
    frame_ids, origins = set(file.column(FrameRow, "frame_id")), []
    for site in sites:
        now, verdict = present.get(site.site_id), verdicts[site.site_id].fid if site.site_id in verdicts else 0
        origin = Origin.read(site.origin) if site.origin else present[site.site_id]
        if now and verdict > origin.verdict:
            origin = now
        elif now and now.frame_ids and frame_ids.isdisjoint(origin.frame_ids):
            # The site has been surveyed again, with new photos.
            origin.frame_ids = now.frame_ids
        origin.verdict = max(verdict, origin.verdict)
        site.origin = origin.text()
        origins.append(origin)
    return origins


def _present_origins(file: ResultsFile, sites: list[SiteRow]) -> list[Origin]:
    if not sites:
        return []
    spans = file.values(SegmentRow, ["road", "route", "from_m", "to_m"])
    segments = _by_route((*span, line) for span, line in zip(spans, file.all_geometries(SegmentRow), strict=True))
    sections = _by_route(file.values(SectionRow, ["road", "route", "from_m", "one_way"]))
    frames = _by_route(
        row for row in file.values(FrameRow, ["road", "route", "chain_m", "frame_id", "image_id"]) if row[4]
    )
    facts, lines, shares = [], [], []
    for site in sites:
        route = site.road, site.route
        from_m, to_m = max(site.from_m, segments[route][0][0]), min(site.to_m, segments[route][-1][1])
        chainages, step_m = steps(from_m, to_m)
        one_way = _at(sections[route], (from_m + to_m) / 2)[1] if sections[route] else None
        for chain_m in chainages[:: one_way or 1]:
            start_m, end_m, line = _at(segments[route], chain_m)
            lines.append(line)
            shares.append((chain_m - start_m) / (end_m - start_m))
        first, last = (bisect_left(frames[route], end, key=itemgetter(0)) for end in (from_m, to_m))
        facts.append((len(chainages), step_m, bool(one_way), [frame[1] for frame in frames[route][first:last]]))
    points = iter(_points_along(lines, shares))
    return [Origin(list(islice(points, count)), step_m, is_one_way, ids) for count, step_m, is_one_way, ids in facts]


def _by_route(rows: Iterable[tuple[Any, ...]]) -> dict[tuple[str | None, int], list[list[Any]]]:
    """Each row begins with its road, its route and a chainage."""
    routes = defaultdict(list)
    for road, route, *rest in sorted(rows, key=itemgetter(2)):
        routes[road, route].append(rest)
    return routes


def _at(along: list[list[Any]], chain_m: float) -> list[Any]:
    return along[max(0, bisect_right(along, chain_m, key=itemgetter(0)) - 1)]


def _points_along(lines: list[Any], shares: list[float]) -> list[tuple[float, float]]:
    # A degree east is shorter than one north, which would put a share of a bent line in another place.
    points, owners = shapely.get_coordinates(lines, return_index=True)
    scales = metres_a_degree(shapely.bounds(lines)[:, 1])
    scaled = shapely.linestrings(points * scales[owners], indices=owners)
    found = shapely.get_coordinates(shapely.line_interpolate_point(scaled, shares, normalized=True)) / scales
    return list(map(tuple, found.round(7).tolist()))
