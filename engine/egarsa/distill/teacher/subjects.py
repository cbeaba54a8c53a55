"""What the teacher is shown: a record's image, the other headings of its place, and never a label."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image
from pydantic import Field

from egarsa.dataset.frames import IMAGE_SIZE, StoredFrame, keep_image, usable_frames
from egarsa.dataset.records import SplitInAnyCase
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.geo.geodesy import GEOD
from egarsa.imagery.panorama import is_panorama, open_view
from egarsa.imagery.quality import reading_an_image, screened
from egarsa.imagery.source import NoFrame
from egarsa.io.digest import digest, file_digest
from egarsa.io.jsonl import Row, read_rows, refuse_faults
from egarsa.io.paths import locate

MOST_VIEWS = 4
TURNS = (90, 180, 270)
# A location with more photos than this, or with photos farther apart, is a length of road and not one place.
MOST_AT_A_PLACE, PLACE_M = 8, 30


class Unlabelled(Row):
    """All that is read of a record. Its labels are not among these fields, so they cannot reach the teacher."""

    image: str = Field(min_length=1)
    location: str | None = None
    split: SplitInAnyCase = None
    between_splits: bool | None = None
    credit: str | None = None
    latitude: float | None = Field(None, ge=-90, le=90)
    longitude: float | None = Field(None, ge=-180, le=180)
    heading: float | None = None
    pano_id: str | None = None


@dataclass(frozen=True)
class Subject:
    # The fields that its label keeps.
    facts: dict[str, Any]
    # Changes with its images.
    question: str
    # The record's own view comes first. Raises NoFrame.
    views: Callable[[], list[Image.Image]]
    # Where that view is, or has now been put.
    keep: Callable[[Image.Image], Path]
    # The user's own file. A corridor's frame has none.
    file: Path | None = None

    @property
    def record_id(self) -> str:
        return self.facts["record_id"]


def read_subjects(path: Path, output: Path, feedback: Feedback) -> list[Subject]:
    if path.suffix.lower() == ".gpkg":
        subjects = [_from_frame(frame, output, feedback) for frame in usable_frames(path, feedback)]
    else:
        subjects = from_records(list(read_rows(path, Unlabelled).values()), path, output)
    if not subjects:
        raise InputError(f"{path} has no image to label.")
    return subjects


def from_records(rows: list[Unlabelled], path: Path, output: Path) -> list[Subject]:
    files = {row.record_id: locate(path.parent, row.image) for row in rows}
    refuse_faults(path, [f"{name}: the image {file} is missing" for name, file in files.items() if not file.is_file()])
    contents = {file: file_digest(file) for file in set(files.values())}
    places = defaultdict(list)
    for row in rows:
        places[row.pano_id or row.location or (row.record_id,)].append(row)
    subjects = []
    for row in rows:
        together = places[row.pano_id or row.location or (row.record_id,)]
        others = (
            [files[other.record_id] for other in together if _beside(row, other)]
            if len(together) <= MOST_AT_A_PLACE
            else []
        )
        shown = list(dict.fromkeys([files[row.record_id], *others]))[:MOST_VIEWS]
        facts = row.model_dump(exclude={"image"}, exclude_none=True)
        question = digest([contents[file] for file in shown], row.latitude, row.longitude)
        keep = partial(_keep_file, shown[0], output)
        subjects.append(Subject(facts, question, partial(_open, shown), keep, shown[0]))
    return subjects


def _beside(one: Unlabelled, other: Unlabelled) -> bool:
    if None in (one.latitude, one.longitude, other.latitude, other.longitude):
        return True
    return GEOD.inv(one.longitude, one.latitude, other.longitude, other.latitude)[2] <= PLACE_M


def _is_panorama(file: Path) -> bool:
    with Image.open(file) as image:
        return is_panorama(image)


def _open(files: list[Path]) -> list[Image.Image]:
    with reading_an_image():
        if _is_panorama(files[0]):
            return [open_view(files[0], yaw, IMAGE_SIZE) for yaw in (0, *TURNS)]
        views = [open_view(files[0], None, IMAGE_SIZE)]
    for file in files[1:]:
        # A damaged photo fails only its own record.
        with suppress(NoFrame), reading_an_image():
            views.append(open_view(file, 0 if _is_panorama(file) else None, IMAGE_SIZE))
    return views


def _keep_file(file: Path, output: Path, view: Image.Image) -> Path:
    """A student is shown flat views, so a panorama's is saved."""
    return keep_image(file_digest(file), view, output) if _is_panorama(file) else file


def own_image(subject: Subject) -> Path | None:
    """The image that a label of this subject would name, or None if it is a corridor's frame or is damaged."""
    with suppress(NoFrame), reading_an_image():
        if subject.file:
            return subject.keep(subject.views()[0]) if _is_panorama(subject.file) else subject.file
    return None


def _from_frame(frame: StoredFrame, output: Path, feedback: Feedback) -> Subject:
    def views() -> list[Image.Image]:
        turns = () if frame.row.yaw is None else TURNS
        return [screened(frame.image(feedback)), *(frame.image(feedback, turn) for turn in turns)]

    frame_id = frame.row.frame_id
    return Subject(frame.record_fields(), frame_id, views, lambda view: keep_image(frame_id, view, output))
