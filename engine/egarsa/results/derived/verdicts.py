"""Finding the segments that each verdict on a site decides."""

from collections import defaultdict

from egarsa.planning.sites import SiteStatus
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import SegmentRow, SiteRow, VerdictRow

Span = tuple[int, int]


def latest_verdicts(file: ResultsFile, only: str | None = None) -> dict[str, VerdictRow]:
    """Returns the verdict that counts for each site id, or `only` for that one. The newest comes first."""
    latest: dict[str, VerdictRow] = {}
    for verdict in file.rows(VerdictRow) if only is None else file.rows(VerdictRow, site_id=only):
        held = latest.get(verdict.site_id, verdict)
        # Works follow a visit, even where the visit has no date and was entered after the works were done.
        if _order(verdict) >= _order(held) or (verdict.status == SiteStatus.TREATED and not held.dated):
            latest[verdict.site_id] = verdict
    return {verdict.site_id: verdict for verdict in sorted(latest.values(), key=_order, reverse=True)}


def _order(verdict: VerdictRow) -> tuple[str, int]:
    # East of Greenwich, today can be later than the day in UTC on which a verdict is recorded.
    return min(verdict.date, verdict.recorded[:10]), verdict.fid


def decided_spans(
    file: ResultsFile, segments: list[SegmentRow], latest: dict[str, VerdictRow]
) -> dict[Span, VerdictRow]:
    """Returns each verdict by its first segment and the one after its last. Where two overlap, the newer one counts."""
    sites = {site.site_id: site for site in file.rows(SiteRow, site_id=list(latest))}
    roads, routes = {site.road for site in sites.values()}, defaultdict(list)
    for index, segment in enumerate(segments):
        if segment.road in roads:
            routes[segment.road, segment.route].append(index)
    alike = defaultdict(list)
    for site_id, site in sites.items():
        alike[site.road, site.route, latest[site_id].status].append(site)
    spans, taken = {}, set[int]()
    for site_id, verdict in latest.items():
        site = sites[site_id]
        if verdict.status == SiteStatus.OPEN or not site.road:
            continue
        # A site is one run of segments, so one that says the same within it would only cut a part of it off.
        if any(_lies_within(site, other) for other in alike[site.road, site.route, verdict.status]):
            continue
        shared = {
            index: min(site.to_m, segments[index].to_m) - max(site.from_m, segments[index].from_m)
            for index in routes[site.road, site.route]
            if index not in taken
        }
        if max(shared.values(), default=0) <= 0:
            continue
        first = last = max(shared, key=shared.__getitem__)
        mostly = {index for index, metres in shared.items() if metres >= segments[index].length_m / 2}
        while first - 1 in mostly:
            first -= 1
        while last + 1 in mostly:
            last += 1
        taken.update(range(first, last + 1))
        spans[first, last + 1] = verdict
    return spans


def _lies_within(site: SiteRow, other: SiteRow) -> bool:
    return other.from_m < site.from_m and site.to_m < other.to_m
