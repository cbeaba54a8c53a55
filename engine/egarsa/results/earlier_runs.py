"""What earlier runs left in a results file, as far as the next run needs to know."""

import json
from dataclasses import dataclass, field
from typing import Any

from egarsa.audit.vocabulary import LEVELS
from egarsa.domain import Photo, Status, View
from egarsa.imagery.registry import PHOTOS, VIDEO
from egarsa.results.moved import found_again
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import AnswerRow, FrameRow, ReviewRow


@dataclass
class EarlierRuns:
    # The model key of each answer, by frame id.
    answers: dict[str, str] = field(default_factory=dict)
    # The views that were audited or reviewed, or proved unusable.
    views: list[View] = field(default_factory=list)
    # The reasons by frame id. An image that was of no use is not fetched again.
    unusable: dict[str, str] = field(default_factory=dict)
    # The road of each of those views, by frame id.
    roads: dict[str, str] = field(default_factory=dict)
    reviewed: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    # The settings of the last run, and the hash of its instruction.
    settings: dict[str, Any] = field(default_factory=dict)
    instruction: str | None = None


def read_earlier_runs(file: ResultsFile) -> EarlierRuns:
    unusable, run = file.rows(FrameRow, status=Status.UNUSABLE), file.last_run()
    frames = {frame.fid: frame for frame in (*file.rows(FrameRow, risk=LEVELS), *unusable)}
    # A reviewed frame with no answer, such as a withdrawn image, must not take the station of its replacement.
    ordered = sorted(frames.values(), key=lambda f: (f.status not in (Status.AUDITED, Status.UNUSABLE), f.fid))
    return EarlierRuns(
        answers=dict(file.values(AnswerRow, ["frame_id", "model_key"])),
        views=views_of(file, ordered),
        unusable={frame.frame_id: frame.reason or "" for frame in unusable},
        roads={frame.frame_id: frame.road for frame in frames.values()},
        reviewed=set(file.column(ReviewRow, "frame_id")),
        failed=set(file.column(FrameRow, "frame_id", status=Status.FAILED)),
        settings=json.loads(run.settings) if run else {},
        instruction=run.prompt if run else None,
    )


def views_of(file: ResultsFile, frames: list[FrameRow]) -> list[View]:
    """The views that these frames show. Each must have an image."""
    views, was_in, now_in = [], file.settings().folder, file.path.resolve().parent
    for frame, point in zip(frames, file.geometries(frames), strict=True):
        details = {
            name: getattr(frame, name)
            for name in ("source", "image_id", "captured", "credit", "licence", "file", "pixels")
        }
        if frame.source in (PHOTOS, VIDEO) and frame.file:
            details["file"] = found_again(frame.file, was_in, now_in)
        views.append(
            View(frame.frame_id, Photo(longitude=point.x, latitude=point.y, **details), frame.heading, frame.yaw)
        )
    return views
