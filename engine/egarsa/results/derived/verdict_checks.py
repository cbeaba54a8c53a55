"""Checking that segments are short enough for the verdicts that they must show."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from egarsa.errors import InputError
from egarsa.feedback import Feedback, first_few
from egarsa.planning.sites import SiteStatus
from egarsa.results.derived.verdict_spans import TOUCHING_M, Part, route_spans, shared_m
from egarsa.results.derived.verdicts import deciding_verdicts
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import SegmentRow, SiteRow

# A closed segment is too long if closed sites cover under half of it, and leave more than so many metres of it.
MOST_UNJUDGED_M = 100


@contextmanager
def verdicts_kept_in_view(file: ResultsFile, feedback: Feedback) -> Iterator[None]:
    """Refuses longer segments on which a verdict would close much other road, and names verdicts that fit badly."""
    before, longest_m = _sites_closing_too_much(file), _longest_segment_m(file)
    yield
    after = _sites_closing_too_much(file)
    if ids := [site_id for site_id, metres in after.items() if metres > before.get(site_id, 0) + TOUCHING_M]:
        sites = f"{len(ids):,} dismissed or treated site(s)"
        if _longest_segment_m(file) > longest_m + TOUCHING_M:
            raise InputError(
                f"These segments are too long for {sites}: {first_few(ids)}. They would close much other road. Use "
                "shorter segments, or first set these sites to open, which gives their road back to the model."
            )
        # A short piece at a road's end can come to lie in a whole segment, which must not stop a district's audit.
        feedback.warning(f"{sites} now close a segment that is mostly other road. Check them: {first_few(ids)}.")
    tell_of_hidden_verdicts(file, deciding_verdicts(file), feedback)


def tell_of_hidden_verdicts(file: ResultsFile, site_ids: Collection[str], feedback: Feedback) -> None:
    """Names those of these sites whose verdicts are left with no segment."""
    routes = route_spans(file, _segments_at(file, site_ids), deciding_verdicts(file))
    hidden = (part.verdict.site_id for spans, _ in routes for part, span in spans if not (span or part.is_overruled))
    if ids := [site_id for site_id in hidden if site_id in site_ids]:
        feedback.warning(
            f"The verdict on {len(ids):,} site(s) is not shown, because another verdict has its segment: "
            f"{first_few(ids)}. It is kept, and shorter segments can show both."
        )


def closes_too_much(site: SiteRow, segments: list[SegmentRow]) -> bool:
    """`segments` are those of the site's route."""
    return _excess_m(max(segments, key=lambda segment: shared_m(site, segment)), [site]) > 0


def _sites_closing_too_much(file: ResultsFile) -> dict[str, float]:
    """Returns the metres of other road that each of them closes."""
    if _longest_segment_m(file) <= MOST_UNJUDGED_M + TOUCHING_M:
        return {}
    verdicts, found = deciding_verdicts(file), {}
    segments = _segments_at(file, [site_id for site_id, own in verdicts.items() if SiteStatus(own.status).is_closed])
    for spans, along in route_spans(file, segments, verdicts):
        closed = [(part, span) for part, span in spans if SiteStatus(part.verdict.status).is_closed]
        for part, span in closed:
            # A hidden part takes its best segment as soon as the verdict that has it is withdrawn.
            best = max(segments[slice(*span)] if span else along, key=partial(shared_m, part))
            if metres := _excess_m(best, [own for own, _ in closed]):
                found[part.verdict.site_id] = metres
    return found


def _excess_m(segment: SegmentRow, closed: Iterable[SiteRow | Part]) -> float:
    """The metres of a segment that lie outside these closed sites, or 0 if they are few enough."""
    other_m = segment.length_m - sum(max(0, shared_m(own, segment)) for own in closed)
    return other_m if other_m > max(MOST_UNJUDGED_M, segment.length_m / 2 + TOUCHING_M) else 0


def _longest_segment_m(file: ResultsFile) -> float:
    return file.package.value("SELECT coalesce(max(to_m - from_m), 0) FROM segments")


def _segments_at(file: ResultsFile, site_ids: Iterable[str]) -> list[SegmentRow]:
    return file.rows(SegmentRow, road=set(file.column(SiteRow, "road", site_id=list(site_ids))) - {None})
