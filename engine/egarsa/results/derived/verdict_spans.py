"""Finding the road, and then the segments, that each verdict on a site decides."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from egarsa.planning.sites import SiteStatus
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import SegmentRow, SiteRow, StretchRow, VerdictRow

Span = tuple[int, int]

# Sites that share no more than so many metres only touch, as they may on a redrawn road.
TOUCHING_M = 10
# A closed site takes a segment from its neighbour only if it covers this share of it.
LEAST_CLOSED_SHARE = 1 / 3


@dataclass(slots=True)
class Part:
    """The longest piece of a site that no newer verdict is of. The parts on a route do not overlap."""

    verdict: VerdictRow
    from_m: float
    to_m: float
    # Newer verdicts are of most of the site, so its own may be left without a segment.
    is_overruled: bool


def decided_spans(
    file: ResultsFile, segments: list[SegmentRow], verdicts: dict[str, VerdictRow]
) -> dict[Span, VerdictRow]:
    """Returns each verdict by its first segment and the one after its last."""
    routes = route_spans(file, segments, verdicts)
    return {span: part.verdict for spans, _ in routes for part, span in spans if span}


def route_spans(
    file: ResultsFile, segments: list[SegmentRow], verdicts: dict[str, VerdictRow]
) -> Iterator[tuple[list[tuple[Part, Span | None]], list[SegmentRow]]]:
    """Yields, for each route with a verdict, its parts with their spans in `segments`, and its own segments."""
    sites = defaultdict(list)
    for site in file.rows(SiteRow, site_id=list(verdicts)):
        sites[site.road, site.route].append(site)
    along: dict[tuple[str | None, int], dict[int, SegmentRow]] = defaultdict(dict)
    for index, segment in enumerate(segments):
        if (segment.road, segment.route) in sites:
            along[segment.road, segment.route][index] = segment
    ages = {site_id: age for age, site_id in enumerate(verdicts)}
    for route, own in along.items():
        parts = decided_parts(sorted(sites[route], key=lambda site: ages[site.site_id]), verdicts)
        yield part_spans(parts, own), list(own.values())


def decided_parts(newest_first: list[SiteRow], verdicts: dict[str, VerdictRow]) -> list[Part]:
    """The sites are of one route."""
    parts = list[Part]()
    for site in newest_first:
        verdict, length_m = verdicts[site.site_id], site.to_m - site.from_m
        # A site is one run of segments, so one that says the same within it would only cut a part of it off.
        if any(_lies_within(site, own) and verdicts[own.site_id].status == verdict.status for own in newest_first):
            continue
        newer = sorted((part.from_m, part.to_m) for part in parts if shared_m(site, part) > 0)
        ends = [site.from_m, *(end for both in newer for end in both), site.to_m]
        pieces = list(zip(ends[::2], ends[1::2], strict=True))
        is_overruled = sum(max(0, end - start) for start, end in pieces) <= length_m / 2
        from_m, to_m = max(pieces, key=lambda piece: piece[1] - piece[0])
        if not is_overruled or to_m - from_m > TOUCHING_M:
            parts.append(Part(verdict, from_m, to_m, is_overruled))
    return parts


def part_spans(parts: list[Part], segments: dict[int, SegmentRow]) -> list[tuple[Part, Span | None]]:
    """The longest part chooses first. If the newest did, a verdict on a site would move it and its neighbour."""
    parts = sorted(parts, key=lambda part: (round(part.from_m - part.to_m), part.from_m))
    promotions = Counter[str]()
    while True:
        spans = _spans_in_turn(sorted(parts, key=lambda part: -promotions[part.verdict.site_id]), segments)
        hidden = [part for part, span in spans if not span]
        ids = [own.verdict.site_id for own in hidden if promotions[own.verdict.site_id] < _promotions(own, segments)]
        if not ids:
            return spans
        promotions.update(ids)


def _promotions(part: Part, segments: dict[int, SegmentRow]) -> int:
    """How often a part with no segment may choose earlier. A confirmed one can so get ahead of every closed one."""
    if part.is_overruled:
        return 0
    if part.verdict.status == SiteStatus.CONFIRMED:
        return 2
    return int(any(shared_m(part, segment) >= LEAST_CLOSED_SHARE * segment.length_m for segment in segments.values()))


def _spans_in_turn(parts: list[Part], segments: dict[int, SegmentRow]) -> list[tuple[Part, Span | None]]:
    free, spans = dict(segments), []
    for part in parts:
        spans.append((part, span := _span(part, free)))
        for index in range(*span) if span else ():
            del free[index]
    return spans


def _span(part: Part, free: dict[int, SegmentRow]) -> Span | None:
    shared = {
        index: metres
        for index, segment in free.items()
        if (metres := shared_m(part, segment)) > 0
        and metres > min(TOUCHING_M, (part.to_m - part.from_m) / 3, segment.length_m / 3)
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


def shared_m(site: SiteRow | Part, other: SiteRow | Part | SegmentRow | StretchRow) -> float:
    return min(site.to_m, other.to_m) - max(site.from_m, other.from_m)


def _lies_within(site: SiteRow, other: SiteRow) -> bool:
    return other.from_m < site.from_m and site.to_m < other.to_m
