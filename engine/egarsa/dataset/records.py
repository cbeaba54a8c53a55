"""A record: one image with its labels, from experts or from a teacher."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Literal, Self

from PIL import Image
from pydantic import AliasChoices, ConfigDict, Field, PrivateAttr, model_validator

from egarsa.audit.schema import Form, Hazard
from egarsa.audit.vocabulary import Risk
from egarsa.errors import InputError
from egarsa.jsonl import Row, read_rows, refuse_faults, write_rows
from egarsa.pictures import UNREADABLE, capped, open_upright

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
# The tier whose images are close-ups of one hazard.
GOLD = "expert_gold"


class Task(StrEnum):
    HAZARD = "hazard"
    RISK = "risk"
    RECOMMENDATION = "recommendation"


class LabelledHazard(Hazard):
    model_config = ConfigDict(extra="allow")


class Record(Row):
    # A user's own fields, here and in a hazard, survive when the file is rewritten.
    model_config = ConfigDict(extra="allow")

    source: str = Field(min_length=1)
    image: str | None = None
    location: str | None = None
    split: Split | None = None
    tasks_available: list[Task]

    location_description: str | None = None
    road_type: str | None = None
    land_use: str | None = None
    hazards: list[LabelledHazard] | None = None
    critical_safety_issues: list[str] | None = None
    overall_risk_level: Risk | None = None
    recommendation: str | None = Field(
        None, validation_alias=AliasChoices("recommendation", "additional_recommendations")
    )

    latitude: float | None = Field(None, ge=-90, le=90)
    longitude: float | None = Field(None, ge=-180, le=180)
    heading: float | None = None
    pano_id: str | None = None

    _file: Path = PrivateAttr(Path())
    _line: int = PrivateAttr(0)

    @model_validator(mode="after")
    def _has_its_labels(self) -> Self:
        labels = {
            Task.HAZARD: ("hazards", self.hazards),
            Task.RISK: ("overall_risk_level", self.overall_risk_level),
            Task.RECOMMENDATION: ("recommendation", self.recommendation or None),
        }
        for task in self.tasks_available:
            name, value = labels[task]
            if value is None:
                raise ValueError(f"tasks_available lists {task}, but there is no {name}")
        if not (self.image or self.pano_id):
            raise ValueError("there is neither an image nor a pano_id")
        return self

    @property
    def form(self) -> Form:
        return Form.SINGLE_HAZARD if self.source == GOLD else Form.FULL

    @property
    def image_path(self) -> Path | None:
        return self._file.parent / self.image.replace("\\", "/") if self.image else None

    @property
    def has_image(self) -> bool:
        return self.image_path is not None and self.image_path.is_file()

    def open_image(self, size: int) -> Image.Image:
        try:
            return capped(open_upright(self.image_path or Path(), size), size)
        except UNREADABLE as error:
            raise InputError(f"{self._file}, line {self._line}: {self.image} is not a readable image.") from error


def read_records(path: Path, split: str | None = None) -> list[Record]:
    """All records, or those of one split. No image is opened."""
    records = []
    for line, record in read_rows(path, Record).items():
        record._file, record._line = path, line
        if split in (None, record.split):
            records.append(record)
    if not records:
        hint = f" in the split {split!r}. `egarsa dataset split` assigns train, val and test" if split else ""
        raise InputError(f"{path} has no records{hint}.")
    return records


def write_records(path: Path, records: list[Record]) -> None:
    """Image paths are rewritten to stay right from the new file's folder."""

    def moved(record: Record) -> Record:
        if not record.image_path:
            return record
        image = record.image_path.absolute()
        # No relative path leads to another Windows drive.
        if image.anchor == path.absolute().anchor:
            image = Path(os.path.relpath(image, path.parent))
        return record.model_copy(update={"image": image.as_posix()})

    write_rows(path, map(moved, records))


def require_images(records: list[Record]) -> None:
    """Decodes every image, small, so that a damaged one is found now and not hours into a run."""
    faults = []
    for record in records:
        if record.pano_id and not record.has_image:
            faults.append(f"line {record._line}: its panorama has not been restored; see `egarsa dataset restore`")
            continue
        try:
            record.open_image(64)
        except InputError:
            faults.append(
                f"line {record._line}: the image {record.image} is {'damaged' if record.has_image else 'missing'}"
            )
    if faults:
        refuse_faults(records[0]._file, faults)
