"""A segment's rating from its frames, and a road's metres from its segments."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from statistics import fmean

from egarsa.audit.vocabulary import SEVERITY_ORDER, Risk, worst_severities
from egarsa.domain import Status
from egarsa.results.derived.frames import credit
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import FrameRow, RoadRow, SegmentRow


def refresh_segments(file: ResultsFile, segment_ids: Collection[str]) -> list[SegmentRow]:
    frames = defaultdict(list)
    for frame in file.rows(FrameRow, segment_id=list(segment_ids)):
        frames[frame.segment_id].append(frame)
    segments = file.rows(SegmentRow, segment_id=list(segment_ids))
    for segment in segments:
        _rate(segment, frames[segment.segment_id])
    file.save(segments)
    return segments


def refresh_roads(file: ResultsFile, segments: list[SegmentRow]) -> None:
    """`segments` are all of the audit's."""
    metres: dict[tuple[str, str | None], float] = defaultdict(float)
    for segment in segments:
        metres[segment.road, segment.risk] += segment.length_m
    changed, risks = [], (*Risk, None)
    for road in file.rows(RoadRow):
        own = tuple([round(metres.get((road.road, risk), 0), 3) for risk in risks])
        if own != (road.low_m, road.medium_m, road.high_m, road.unknown_m):
            road.low_m, road.medium_m, road.high_m, road.unknown_m = own
            changed.append(road)
    file.save(changed)


def oldest(dates: Iterable[str | None]) -> str | None:
    return min(filter(None, dates), default=None)


def joined_credits(credits: Iterable[str | None]) -> str | None:
    return "; ".join(sorted({name for text in credits if text for name in text.split("; ")})) or None


def _rate(segment: SegmentRow, frames: list[FrameRow]) -> None:
    """A segment is as risky as its worst frame, as in iRAP coding, and as old as its oldest."""
    rated = [frame for frame in frames if frame.risk]
    waiting = [frame for frame in frames if not frame.risk and frame.status in (Status.PENDING, Status.FAILED)]
    segment.status = "not_assessed" if not rated else "partial" if waiting else "assessed"
    segment.n_frames = len(rated)
    segment.n_high = sum(frame.risk == Risk.HIGH for frame in rated)
    segment.n_images = len(rated) + sum(bool(frame.image_id) for frame in waiting)
    segment.n_reviewed = sum(bool(frame.review) for frame in rated)
    segment.score = fmean(frame.score or 0 for frame in rated) if rated else None
    segment.severities = worst_severities([frame.severities for frame in rated])
    segment.captured = oldest(frame.captured for frame in rated)
    segment.credit = joined_credits(map(credit, rated))
    # An empty row stands for the worst frame of a segment that has none.
    worst = max(rated, key=lambda frame: (SEVERITY_ORDER[frame.risk], frame.score), default=FrameRow())
    segment.risk, segment.advice, segment.frame_id = worst.risk, worst.advice, worst.frame_id
    segment.model, segment.model_note = worst.model, worst.model_note
