"""Giving each site an id that stays with its place through reviews, new rankings and reruns."""

import base64
import hashlib
from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np
import shapely

from egarsa.results.derived.verdict_spans import shared_m
from egarsa.results.derived.verdicts import deciding_verdicts
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import SegmentRow, SiteRow, StretchRow

# A site takes over an id if the two places share this much of the shorter one.
LEAST_OVERLAP = 1 / 3
# A new id is made from the point at this share of a site's length. Its ends and its middle are often junctions.
ID_SHARE = 0.37


def assign_site_ids(file: ResultsFile, stretches: list[StretchRow], lines: Any, decided: set[str]) -> None:
    """Fills in each `site_id` that is empty. The ids in `decided` have a verdict, and never pass to another site."""
    known = file.rows(SiteRow)
    _inherit(known, stretches, decided)
    taken = {site.site_id for site in known}
    new = [index for index, stretch in enumerate(stretches) if not stretch.site_id]
    for index, point in zip(new, _id_points(lines[new]), strict=True):
        stretches[index].site_id = _new_id(point, taken)


def remember_sites(file: ResultsFile) -> None:
    """Stores the id and the place of each site on the map.

    During a run, sites come and go, so this waits for its end or for a verdict. A site with a verdict keeps the ends
    that the verdict was given on, whatever the segments' length has become.
    """
    known, decided = {site.site_id: site for site in file.rows(SiteRow)}, deciding_verdicts(file)
    shown = {row[0]: row[1:] for row in file.values(StretchRow, ["site_id", "road", "route", "from_m", "to_m"])}
    moved = []
    for site_id, place in shown.items():
        site = known.get(site_id) or SiteRow(site_id=site_id)
        if site_id not in decided and place != (site.road, site.route, site.from_m, site.to_m):
            site.road, site.route, site.from_m, site.to_m = place
            site.origin = None
            moved.append(site)
    file.save([site for site in moved if site.fid])
    file.add_all([site for site in moved if not site.fid])
    for state in (True, False):
        flipped = [key for key, site in known.items() if (key in shown) == state and bool(site.is_current) != state]
        file.change(SiteRow, {"is_current": int(state)}, site_id=flipped)


def _id_points(lines: Any) -> list[list[float]]:
    points = shapely.line_interpolate_point(np.asarray(lines, object), ID_SHARE, normalized=True)
    return shapely.get_coordinates(points).round(7).tolist()


def add_site(file: ResultsFile, segment: SegmentRow) -> str:
    """Makes a site of one segment, as for a verdict on a place that was not listed. Returns its id."""
    (point,) = _id_points(file.geometries([segment]))
    site = SiteRow(site_id=_new_id(point, set(file.column(SiteRow, "site_id"))))
    site.road, site.route, site.from_m, site.to_m = segment.road, segment.route, segment.from_m, segment.to_m
    file.add(site)
    return site.site_id


def _inherit(known: list[SiteRow], stretches: list[StretchRow], decided: set[str]) -> None:
    """Current ids choose first, and of those the oldest. Each takes the site that it overlaps most."""
    routes: dict[tuple[str | None, int], list[StretchRow]] = defaultdict(list)
    for stretch in sorted(stretches, key=lambda stretch: stretch.from_m):
        routes[stretch.road, stretch.route].append(stretch)
    given = {stretch.site_id for stretch in stretches} | decided
    for site in sorted(known, key=lambda site: not site.is_current):
        along = [] if site.site_id in given else routes[site.road, site.route]
        first = bisect_right(along, site.from_m, key=lambda stretch: stretch.to_m)
        last = bisect_left(along, site.to_m, key=lambda stretch: stretch.from_m)
        overlaps = [(shared_m(site, s), s) for s in along[first:last] if not s.site_id]
        if overlaps:
            overlap_m, stretch = max(overlaps, key=lambda pair: (round(pair[0]), -pair[1].rank))
            if overlap_m >= LEAST_OVERLAP * min(stretch.length_m, site.to_m - site.from_m):
                stretch.site_id = site.site_id


def _new_id(point: list[float], taken: set[str]) -> str:
    """It follows from the place, so that equal audits get equal ids, and audits of other districts get others."""
    for attempt in count():
        content = hashlib.sha256(f"{point[0]:.5f} {point[1]:.5f} {attempt}".encode()).digest()
        # The letter and the hyphen keep a spreadsheet from reading it as a number or a date.
        site_id = f"S-{base64.b32encode(content).decode()[:6]}"
        if site_id not in taken:
            break
    taken.add(site_id)
    return site_id
