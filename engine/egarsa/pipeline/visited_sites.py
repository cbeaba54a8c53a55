"""The road that a field team saw. Reviews and new rankings move a site's ends while the team is out."""

import numpy as np
import shapely

from egarsa.domain import span_text
from egarsa.planning.sites import SiteStatus
from egarsa.results.derived.verdict_checks import closes_too_much
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import SegmentRow, SiteRow, StretchRow, VerdictRow
from egarsa.results.verdicts import shown_site

# A road that was redrawn since the export lies within so many metres of its old line.
REDRAWN_M = 25
# A workbook's line is simplified, and so strays from the road by less than so many metres.
SIMPLIFIED_M = 2
# An export rounds a line's coordinates by less than so many degrees.
ROUNDING = 1e-6


def as_visited(file: ResultsFile, site_id: str, line: str, chainage: str) -> SiteRow | None:
    """Returns the site with the ends that the team's sheet gives it, or None if they are its present ones.

    `line` is WKT in WGS 84. Either it or `chainage` may be empty. Raises ValueError with the cause.
    """
    site, stretch = file.row(SiteRow, site_id=site_id), file.row(StretchRow, site_id=site_id)
    if not line:
        # A chainage alone cannot place the site, since the road may have been redrawn or reversed.
        if stretch and " to " in chainage and chainage != stretch.chainage:
            raise ValueError(
                f"its chainage is {chainage}, and {site_id} is now {stretch.chainage}. "
                "If the verdict holds for the site as it is now, empty that cell"
            )
        return None
    visited = shapely.from_wkt(line, on_invalid="ignore")
    if not isinstance(visited, shapely.LineString) or not visited.length:
        raise ValueError("its line is damaged")
    if not site or (stretch and visited.boundary.equals_exact(file.geometries([stretch])[0].boundary, ROUNDING)):
        return None
    site.from_m, site.to_m = _chainages(file, site, visited)
    site.origin = None
    return site


def beside_earlier(file: ResultsFile, visited: SiteRow, earlier: VerdictRow, status: SiteStatus) -> SiteRow:
    """Returns the visited site with the ends that it must have, given an earlier verdict that has other ends.

    Raises ValueError if road that is closed would silently open again.
    """
    held = shown_site(file, visited.site_id)
    if visited.from_m <= held.from_m + SIMPLIFIED_M and visited.to_m >= held.to_m - SIMPLIFIED_M:
        return visited
    if earlier.status == status:
        visited.from_m, visited.to_m = min(held.from_m, visited.from_m), max(held.to_m, visited.to_m)
    elif SiteStatus(earlier.status).is_closed:
        raise ValueError(
            f"it is of {span_text(visited.from_m, visited.to_m)}, and {held.site_id} is {earlier.status} on "
            f"{span_text(held.from_m, held.to_m)}. Give the whole site a verdict, or first set it to open"
        )
    return visited


def require_short_segments(file: ResultsFile, visited: SiteRow) -> None:
    """Raises ValueError if a verdict that closes this site would close much other road with it."""
    if closes_too_much(visited, file.rows(SegmentRow, road=visited.road, route=visited.route)):
        raise ValueError(
            f"it is of {span_text(visited.from_m, visited.to_m)}, which is now a small part of a segment. "
            "Run the audit with shorter segments, and read this file again"
        )


def _chainages(file: ResultsFile, site: SiteRow, line: shapely.LineString) -> tuple[float, float]:
    # These are imported here, because reviews of frames need neither PROJ nor GDAL.
    from egarsa.geo.layers import in_metres
    from egarsa.planning.context import NONE
    from egarsa.planning.cutting import cut_at_features

    if segments := file.rows(SegmentRow, road=site.road, route=site.route):
        visited, lines = in_metres([line], file.geometries(segments))
        # The reach is as small as can be, so that the other leg of a hairpin is not taken for the same road.
        moved_m = shapely.distance(shapely.points(visited[0].coords), shapely.multilinestrings(lines)).max()
        if moved_m > REDRAWN_M:
            raise ValueError(
                f"a part of its line does not lie at {site.site_id}, whose road was split or changed. "
                "Give each part its verdict on the Sites tab"
            )
        cut, _ = cut_at_features(lines, visited, moved_m + SIMPLIFIED_M)
        from_m, length_m = np.array([(segment.from_m, segment.length_m) for segment in segments])[cut.segments].T
        pieces = (from_m[:, None] + cut.spans * length_m[:, None])[cut.groups != NONE]
        # A route can cross itself, so the pieces may form several runs.
        runs = np.split(pieces, np.flatnonzero(pieces[1:, 0] - pieces[:-1, 1] > 1) + 1)
        ends = [(round(run[0, 0], 3), round(run[-1, 1], 3)) for run in runs if len(run)]
        if at_site := [(start, end) for start, end in ends if start < site.to_m and end > site.from_m]:
            return max(at_site, key=lambda own: own[1] - own[0])
    raise ValueError(f"its line does not lie at {site.site_id} as that site is now. Give a position in a new row")
