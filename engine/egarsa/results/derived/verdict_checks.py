"""Checking that segments are short enough for the verdicts that they must show."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.planning.sites import SiteStatus
from egarsa.results.derived.verdicts import (
    TOUCHING_M,
    decided_spans,
    deciding_verdicts,
    first_few,
    shared_m,
    verdict_spans,
)
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import SegmentRow, SiteRow

# Segments are too long for a closed site if it covers under half of one, and leaves more than so many metres of it.
MOST_UNJUDGED_M = 100


@contextmanager
def verdicts_kept_in_view(file: ResultsFile, feedback: Feedback) -> Iterator[None]:
    """Refuses new segments on which a verdict would close much other road, and names any that is left with none."""
    before = {own.site_id for own in _sites_closing_too_much(file)}
    yield
    if ids := [own.site_id for own in _sites_closing_too_much(file) if own.site_id not in before]:
        raise InputError(
            f"These segments are too long for {len(ids):,} site(s) that are dismissed or treated: {first_few(ids)}. "
            "They would close road that nobody has judged. Use shorter segments, or another results file."
        )
    verdicts = deciding_verdicts(file)
    if ids := [own.site_id for span, own in verdict_spans(file, _segments_at(file, verdicts), verdicts) if not span]:
        feedback.warning(
            f"The verdict on {len(ids):,} site(s) is not shown, because another verdict has its segment: "
            f"{first_few(ids)}. It is kept, and shorter segments can show both."
        )


def closes_too_much(site: SiteRow, segments: list[SegmentRow]) -> bool:
    """`segments` are those of the site's route."""
    best = max(segments, key=lambda segment: shared_m(site, segment))
    return best.length_m - shared_m(site, best) > max(MOST_UNJUDGED_M, best.length_m / 2 + TOUCHING_M)


def _sites_closing_too_much(file: ResultsFile) -> list[SiteRow]:
    verdicts = deciding_verdicts(file)
    segments = _segments_at(file, verdicts)
    closed = {
        own.site_id: segments[slice(*span)]
        for span, own in decided_spans(file, segments, verdicts).items()
        if SiteStatus(own.status).is_closed
    }
    return [site for site in file.rows(SiteRow, site_id=list(closed)) if closes_too_much(site, closed[site.site_id])]


def _segments_at(file: ResultsFile, site_ids: Iterable[str]) -> list[SegmentRow]:
    return file.rows(SegmentRow, road=set(file.column(SiteRow, "road", site_id=list(site_ids))) - {None})
