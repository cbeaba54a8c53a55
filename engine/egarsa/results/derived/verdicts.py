"""Finding the segments that each verdict on a site decides."""

from collections import defaultdict
from collections.abc import Iterator

from egarsa.planning.sites import SiteStatus
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import SegmentRow, SiteRow, VerdictRow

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


def first_few(site_ids: list[str]) -> str:
    return ", ".join(site_ids[:5]) + "…" * (len(site_ids) > 5)


def verdict_spans(
    file: ResultsFile, segments: list[SegmentRow], verdicts: dict[str, VerdictRow]
) -> Iterator[tuple[Span | None, VerdictRow]]:
    """A verdict that has no segment comes with None, unless another verdict has taken its place on the ground."""
    by_id = {site.site_id: site for site in file.rows(SiteRow, site_id=list(verdicts)) if site.road}
    sites = defaultdict(list)
    along: dict[tuple[str | None, int], dict[int, SegmentRow]] = defaultdict(dict)
    for site in (by_id[site_id] for site_id in verdicts if site_id in by_id):
        sites[site.road, site.route].append((site, verdicts[site.site_id]))
    for index, segment in enumerate(segments):
        if (segment.road, segment.route) in sites:
            along[segment.road, segment.route][index] = segment
    for route, newest_first in sites.items():
        free = along[route]
        for site, verdict, is_overlapped in _in_order_of_choice(newest_first):
            if span := _span(site, free):
                for index in range(*span):
                    del free[index]
            if span or not is_overlapped:
                yield span, verdict


def _in_order_of_choice(newest_first: list[tuple[SiteRow, VerdictRow]]) -> list[tuple[SiteRow, VerdictRow, bool]]:
    """Orders the verdicts of one route, and tells for each whether a newer one is of the same road."""
    # A site is one run of segments, so one that says the same within it would only cut a part of it off.
    outer = [
        (site, verdict)
        for site, verdict in newest_first
        if not any(own.status == verdict.status and _lies_within(site, other) for other, own in newest_first)
    ]
    marked = [
        (site, verdict, any(_overlaps(site, newer) for newer, _ in outer[:number]))
        for number, (site, verdict) in enumerate(outer)
        if not any(_covers(newer, site) for newer, _ in outer[:number])
    ]
    # A confirmed site chooses first, so that closed road beside it does not hide it in a segment that they share.
    return sorted(marked, key=lambda own: SiteStatus(own[1].status).is_closed or own[2])


def _span(site: SiteRow, free: dict[int, SegmentRow]) -> Span | None:
    shared = {index: shared_m(site, segment) for index, segment in free.items()}
    if max(shared.values(), default=0) <= min(TOUCHING_M, (site.to_m - site.from_m) / 3):
        return None
    first = last = max(shared, key=shared.__getitem__)
    mostly = {index for index, metres in shared.items() if metres >= free[index].length_m / 2}
    while first - 1 in mostly:
        first -= 1
    while last + 1 in mostly:
        last += 1
    return first, last + 1


def shared_m(site: SiteRow, other: SiteRow | SegmentRow) -> float:
    return min(site.to_m, other.to_m) - max(site.from_m, other.from_m)


def _overlaps(site: SiteRow, other: SiteRow) -> bool:
    return shared_m(site, other) > min(TOUCHING_M, (site.to_m - site.from_m) / 2, (other.to_m - other.from_m) / 2)


def _covers(site: SiteRow, other: SiteRow) -> bool:
    return _overlaps(site, other) and shared_m(site, other) > other.to_m - other.from_m - TOUCHING_M


def _lies_within(site: SiteRow, other: SiteRow) -> bool:
    return other.from_m < site.from_m and site.to_m < other.to_m
