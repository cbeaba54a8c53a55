"""Checking that segments are short enough for the verdicts that they must show."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from egarsa.errors import InputError
from egarsa.feedback import Feedback, first_few
from egarsa.planning.sites import SiteStatus
from egarsa.results.derived.verdicts import TOUCHING_M, deciding_verdicts, shared_m, verdict_spans
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import SegmentRow, SiteRow

# Segments are too long for a closed site if it covers under half of one, and leaves more than so many metres of it.
MOST_UNJUDGED_M = 100


@contextmanager
def verdicts_kept_in_view(file: ResultsFile, feedback: Feedback) -> Iterator[None]:
    """Refuses longer segments on which a verdict would close much other road, and names verdicts that fit badly."""
    before, longest_m = set(_sites_closing_too_much(file)), _longest_segment_m(file)
    yield
    if ids := [site_id for site_id in _sites_closing_too_much(file) if site_id not in before]:
        sites = f"{len(ids):,} dismissed or treated site(s)"
        if _longest_segment_m(file) > longest_m + TOUCHING_M:
            raise InputError(
                f"These segments are too long for {sites}: {first_few(ids)}. They would close road that nobody has "
                "judged. Use shorter segments, or first set these sites to open."
            )
        # A short piece at a road's end can come to lie in a whole segment, which must not stop a district's audit.
        feedback.warning(f"{sites} now close a segment that is mostly other road. Check them: {first_few(ids)}.")
    tell_of_hidden_verdicts(file, deciding_verdicts(file), feedback)


def tell_of_hidden_verdicts(file: ResultsFile, site_ids: Collection[str], feedback: Feedback) -> None:
    """Names those of these sites whose verdicts are left with no segment."""
    spans = verdict_spans(file, _segments_at(file, site_ids), deciding_verdicts(file))
    if ids := [own.site_id for span, own in spans if not span and own.site_id in site_ids]:
        feedback.warning(
            f"The verdict on {len(ids):,} site(s) is not shown, because another verdict has its segment: "
            f"{first_few(ids)}. It is kept, and shorter segments can show both."
        )


def closes_too_much(site: SiteRow, segments: list[SegmentRow]) -> bool:
    """`segments` are those of the site's route."""
    best = max(segments, key=lambda segment: shared_m(site, segment))
    return best.length_m - shared_m(site, best) > max(MOST_UNJUDGED_M, best.length_m / 2 + TOUCHING_M)


def _sites_closing_too_much(file: ResultsFile) -> list[str]:
    if _longest_segment_m(file) <= MOST_UNJUDGED_M + TOUCHING_M:
        return []
    closed = [site_id for site_id, own in deciding_verdicts(file).items() if SiteStatus(own.status).is_closed]
    along: dict[tuple[str | None, int], list[SegmentRow]] = defaultdict(list)
    for segment in _segments_at(file, closed):
        along[segment.road, segment.route].append(segment)
    sites = file.rows(SiteRow, site_id=closed)
    return [site.site_id for site in sites if site.road and closes_too_much(site, along[site.road, site.route])]


def _longest_segment_m(file: ResultsFile) -> float:
    return file.package.value("SELECT coalesce(max(to_m - from_m), 0) FROM segments")


def _segments_at(file: ResultsFile, site_ids: Iterable[str]) -> list[SegmentRow]:
    return file.rows(SegmentRow, road=set(file.column(SiteRow, "road", site_id=list(site_ids))) - {None})
