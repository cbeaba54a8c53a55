"""An audit's ratings as the tables that planning works on, and the estimate that follows from them."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from egarsa.audit.vocabulary import LEVELS, SEVERITY_ORDER
from egarsa.errors import InputError
from egarsa.planning.estimate import UNKNOWN, Estimate, Frames, Integers, Segments, estimate, fit_process, numbered
from egarsa.planning.hazards import Prevalence
from egarsa.planning.smoothing import PRIOR_WEIGHT, Process
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import FrameRow, SegmentRow, Settings

LEVEL_NUMBERS: dict[str | None, int] = {None: UNKNOWN, **{level: level.rank for level in LEVELS}}


@dataclass
class Ratings:
    rows: list[SegmentRow]
    segments: Segments
    frames: Frames
    frame_ids: list[str]
    estimate: Estimate

    @cached_property
    def severities(self) -> Integers:
        return severity_table(self.rows)

    @cached_property
    def prevalence(self) -> Prevalence:
        return Prevalence.of(self.severities[self.estimate.rated])


def segment_table(rows: list[SegmentRow]) -> Segments:
    return Segments(
        route=numbered((row.road, row.route) for row in rows),
        from_m=np.array([row.from_m for row in rows]),
        to_m=np.array([row.to_m for row in rows]),
        stations=np.array([row.n_stations for row in rows]),
    )


def severity_table(rows: list[SegmentRow]) -> Integers:
    """Returns a row for each segment, with each category's severity as in SEVERITY_ORDER."""
    values = (SEVERITY_ORDER[severity] for row in rows for severity in row.severities)
    return np.fromiter(values, np.intp).reshape(len(rows), -1)


def read_ratings(file: ResultsFile) -> Ratings:
    """In a file that is being written, it also stores the fit when the answers have changed."""
    rows = file.rows(SegmentRow)
    segments = segment_table(rows)
    index = {row.segment_id: place for place, row in enumerate(rows)}
    names = ["frame_id", "segment_id", "model_risk", "risk", "review", "p_medium", "p_high"]
    found = file.values(FrameRow, names, risk=LEVELS)
    frame_ids, owners, answers, risks, reviews, medium, high = zip(*found, strict=True) if found else [()] * len(names)
    if deleted := set(owners) - index.keys():
        raise InputError(f"The segment {min(deleted)} was deleted from the file. Run the audit again, to rebuild it.")
    levels = np.array([LEVEL_NUMBERS[answer] for answer in answers], np.intp)
    scores = 100 * (np.array(high, float) + np.array(medium, float) / 2)
    frames = Frames(
        segment=np.array([index[owner] for owner in owners], np.intp),
        # Without probabilities, the levels score 0, 50 and 100.
        score=np.where(np.isnan(scores) & (levels != UNKNOWN), 50 * levels, scores),
        level=levels,
        verdict=np.array(
            [LEVEL_NUMBERS[review and risk] for risk, review in zip(risks, reviews, strict=True)], np.intp
        ),
    )
    return Ratings(
        rows, segments, frames, list(frame_ids), estimate(segments, frames, _process(file, segments, frames))
    )


def _process(file: ResultsFile, segments: Segments, frames: Frames) -> Process:
    """A review leaves the fit as it is, and so does not wait for it."""
    settings = file.settings()
    answers = f"{(frames.level != UNKNOWN).sum()} {np.nansum(frames.score):.9g} {PRIOR_WEIGHT}"
    if settings.process and settings.fitted_to == answers:
        return Process(**json.loads(settings.process))
    process = fit_process(segments, frames)
    if file.package.written:
        file.change(Settings, {"process": json.dumps(asdict(process)), "fitted_to": answers})
    return process
