"""Finding the segments that each verdict on a site decides."""

from collections import defaultdict
from collections.abc import Iterator

from egarsa.planning.sites import SiteStatus
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import SegmentRow, SiteRow, StretchRow, VerdictRow

Span = tuple[int, int]

# Sites that share no more than so many metres only touch, as they may on a redrawn road.
TOUCHING_M = 10


def latest_verdicts(file: ResultsFile, only: str | None = None) -> dict[str, VerdictRow]:
    """Returns the verdict that counts for each site id, or `only` for that one. The newest comes first."""
    latest: dict[str, VerdictRow] = {}
    for verdict in file.rows(VerdictRow) if only is None else file.rows(VerdictRow, site_id=only):
        held = latest.get(verdict.site_id, verdict)
        # Works follow a visit, even where the visit has no date and was entered after the works were done.
        if _order(verdict) >= _order(held) or (verdict.status == SiteStatus.TREATED and not held.dated):
            latest[verdict.site_id] = verdict
    return {verdict.site_id: verdict for verdict in sorted(latest.values(), key=_order, reverse=True)}


def deciding_verdicts(file: ResultsFile) -> dict[str, VerdictRow]:
    """The latest verdicts, without those that give a site back to the model."""
    return {site_id: own for site_id, own in latest_verdicts(file).items() if own.status != SiteStatus.OPEN}


def _order(verdict: VerdictRow) -> tuple[str, int]:
    # East of Greenwich, today can be later than the day in UTC on which a verdict is recorded.
    return min(verdict.date, verdict.recorded[:10]), verdict.fid


def decided_spans(
    file: ResultsFile, segments: list[SegmentRow], verdicts: dict[str, VerdictRow]
) -> dict[Span, VerdictRow]:
    """Returns each verdict by its first segment and the one after its last. Where two overlap, the newer one counts."""
    return {span: own for span, own in verdict_spans(file, segments, verdicts) if span}


def verdict_spans(
    file: ResultsFile, segments: list[SegmentRow], verdicts: dict[str, VerdictRow]
) -> Iterator[tuple[Span | None, VerdictRow]]:
    """A verdict that has no segment comes with None, unless newer ones are of most of its road."""
    by_id = {site.site_id: site for site in file.rows(SiteRow, site_id=list(verdicts)) if site.road}
    sites = defaultdict(list)
    for site in (by_id[site_id] for site_id in verdicts if site_id in by_id):
        sites[site.road, site.route].append(site)
    along: dict[tuple[str | None, int], dict[int, SegmentRow]] = defaultdict(dict)
    for index, segment in enumerate(segments):
        if (segment.road, segment.route) in sites:
            along[segment.road, segment.route][index] = segment
    for route, newest_first in sites.items():
        yield from _route_spans(newest_first, verdicts, along[route])


def _route_spans(
    newest_first: list[SiteRow], verdicts: dict[str, VerdictRow], segments: dict[int, SegmentRow]
) -> list[tuple[Span | None, VerdictRow]]:
    status = {site.site_id: verdicts[site.site_id].status for site in newest_first}
    sites, standing = list[SiteRow](), set()
    for site in newest_first:
        # A site is one run of segments, so one that says the same within it would only cut a part of it off.
        if any(status[other.site_id] == status[site.site_id] and _lies_within(site, other) for other in newest_first):
            continue
        overruled_m, length_m = sum(max(0, shared_m(site, newer)) for newer in sites), site.to_m - site.from_m
        if overruled_m < length_m / 2:
            standing.add(site.site_id)
        if site.site_id in standing or length_m - overruled_m > TOUCHING_M:
            sites.append(site)
    confirmed, first = {key for key in standing if status[key] == SiteStatus.CONFIRMED}, set[str]()
    spans = _spans_in_turn(sites, segments)
    # A confirmed site must not be hidden by its neighbour in a segment that they share, so it then chooses first.
    while hidden := {key for key in confirmed - first if not spans[key]}:
        first |= hidden
        spans = _spans_in_turn(sorted(sites, key=lambda site: site.site_id not in first), segments)
    return [(span, verdicts[key]) for key, span in spans.items() if span or key in standing]


def _spans_in_turn(sites: list[SiteRow], segments: dict[int, SegmentRow]) -> dict[str, Span | None]:
    free, spans = dict(segments), {}
    for site in sites:
        spans[site.site_id] = span = _span(site, free)
        for index in range(*span) if span else ():
            del free[index]
    return spans


def _span(site: SiteRow, free: dict[int, SegmentRow]) -> Span | None:
    shared = {
        index: metres
        for index, segment in free.items()
        if (metres := shared_m(site, segment)) > 0
        and metres > min(TOUCHING_M, (site.to_m - site.from_m) / 3, segment.length_m / 3)
    }
    if not shared:
        return None
    first = last = max(shared, key=shared.__getitem__)
    mostly = {index for index, metres in shared.items() if metres >= free[index].length_m / 2}
    while first - 1 in mostly:
        first -= 1
    while last + 1 in mostly:
        last += 1
    return first, last + 1


def shared_m(site: SiteRow, other: SiteRow | SegmentRow | StretchRow) -> float:
    return min(site.to_m, other.to_m) - max(site.from_m, other.from_m)


def _lies_within(site: SiteRow, other: SiteRow) -> bool:
    return other.from_m < site.from_m and site.to_m < other.to_m
