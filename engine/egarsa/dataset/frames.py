"""A results file's frames as records. Street View's are left out: its terms forbid keeping or training on them."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from PIL import Image

from egarsa.audit.vocabulary import CATEGORIES, LEVELS, worst_severities
from egarsa.dataset.records import REVIEWED, Record, Task, named_from, require_new
from egarsa.domain import Status, View, square_of
from egarsa.errors import InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.imagery.opening import view_again
from egarsa.imagery.registry import SERVICES, may_be_stored
from egarsa.imagery.source import NoFrame
from egarsa.io.images import as_jpeg
from egarsa.io.jsonl import require_json_lines, write_rows
from egarsa.results.derived.frames import credit
from egarsa.results.earlier_runs import views_of
from egarsa.results.opening import reading
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import FrameRow, ReviewRow

IMAGE_SIZE = 1024


@dataclass(frozen=True)
class StoredFrame:
    """A frame of a results file, with all that is needed to see its image again."""

    row: FrameRow
    view: View
    results: Path

    def image(self, feedback: Feedback, turn: int = 0) -> Image.Image:
        """`turn` is in degrees, for a panorama. Raises NoFrame."""
        view = replace(self.view, yaw=(self.view.yaw or 0) + turn) if turn else self.view
        return view_again(view, self.results.parent, IMAGE_SIZE, feedback)

    def record_fields(self) -> dict[str, Any]:
        photo = self.view.photo
        return {
            "record_id": self.row.frame_id,
            "location": square_of(photo.longitude, photo.latitude),
            "credit": credit(self.row),
            "latitude": photo.latitude,
            "longitude": photo.longitude,
            "heading": self.row.heading,
        }


def usable_frames(results: Path, feedback: Feedback) -> list[StoredFrame]:
    with reading(results) as file:
        rows = [row for row in file.rows(FrameRow) if row.image_id and row.status != Status.UNUSABLE]
        return _storable(file, rows, results, feedback)


def keep_image(frame_id: str, image: Image.Image, records: Path) -> Path:
    # The id is ours, but the file may come from anyone.
    name = "".join(filter(str.isalnum, frame_id))
    path = records.with_name(f"{records.stem}_images") / f"{name}.jpg"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_jpeg(image, IMAGE_SIZE, 95))
    return path


def records_from_reviews(files: list[Path], output: Path, feedback: Feedback) -> list[Record]:
    """A record holds only what a person said: the risk, and the hazards if those were reviewed too."""
    require_new(output)
    require_json_lines(output)
    reviewed: dict[str, tuple[StoredFrame, list[ReviewRow]]] = {}
    for results in files:
        with reading(results) as file:
            for frame in _storable(file, file.rows(FrameRow, review=["confirmed", "corrected"]), results, feedback):
                entry = frame, file.rows(ReviewRow, frame_id=frame.row.frame_id)
                # Of a frame that is in several files, the latest verdict counts.
                other = reviewed.get(frame.row.frame_id, entry)
                reviewed[frame.row.frame_id] = max(entry, other, key=lambda pair: pair[1][-1].reviewed)

    records, faults = [], []
    for done, (frame, reviews) in enumerate(reviewed.values(), 1):
        feedback.stop_if_cancelled()
        try:
            image = keep_image(frame.row.frame_id, frame.image(feedback), output)
        except (NoFrame, Stopped) as fault:
            faults.append(str(fault))
            continue
        labels: dict[str, Any] = {"overall_risk_level": frame.row.risk, "tasks_available": [Task.RISK]}
        if all(worst_severities([review.severities for review in reviews])):
            found = zip(CATEGORIES, frame.row.severities, strict=True)
            labels["hazards"] = [{"name": c.label, "category": c, "severity": s} for c, s in found if s in LEVELS]
            labels["tasks_available"] = [Task.HAZARD, Task.RISK]
        records.append(Record(source=REVIEWED, image=named_from(output, image), **frame.record_fields(), **labels))
        feedback.progress("Saving images", done, len(reviewed))
    if faults:
        feedback.warning(f"Left out {len(faults)} frame(s) whose image could not be fetched. The first: {faults[0]}")
    if not records:
        raise InputError("These files hold no reviewed frame whose image can be kept.")
    write_rows(output, records)
    return records


def _storable(file: ResultsFile, rows: list[FrameRow], results: Path, feedback: Feedback) -> list[StoredFrame]:
    for source, count in Counter(row.source for row in rows if not may_be_stored(row.source)).items():
        feedback.warning(f"Left out {count} {SERVICES[str(source)].title} frame(s): its terms forbid training on them.")
    kept = [row for row in rows if may_be_stored(row.source)]
    return [StoredFrame(row, view, results) for row, view in zip(kept, views_of(file, kept), strict=True)]
