"""A record: one image with its labels, from experts or from a teacher."""

import os
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from PIL import Image
from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, PrivateAttr, field_validator, model_validator

from egarsa.audit.schema import Form, Hazard
from egarsa.audit.vocabulary import Risk
from egarsa.errors import InputError
from egarsa.io.images import UNREADABLE, capped, open_upright
from egarsa.io.jsonl import Row, read_rows, refuse_faults, write_rows
from egarsa.io.paths import locate

Split = Literal["train", "val", "test"]
SplitInAnyCase = Annotated[Split | None, BeforeValidator(lambda s: s.strip().lower() if isinstance(s, str) else s)]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
# The tier whose images are close-ups of one hazard.
GOLD = "expert_gold"
# Scenes that a person aligned with experts' findings; frames that were reviewed on the map; and a teacher's labels.
SILVER, REVIEWED, TEACHER = "expert_silver", "expert_review", "teacher"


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
    split: SplitInAnyCase = None
    # It lies so near to another split that it must have none.
    between_splits: bool = False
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

    @field_validator("tasks_available", mode="before")
    @classmethod
    def _tasks_in_any_case(cls, tasks: Any) -> Any:
        tasks = re.findall(r"\w+", tasks) if isinstance(tasks, str) else tasks
        return [str(task).lower() for task in tasks] if isinstance(tasks, list) else tasks

    @field_validator("source")
    @classmethod
    def _tier_in_any_case(cls, source: str) -> str:
        return source.strip().lower() if source.strip().lower() in (GOLD, SILVER, REVIEWED, "streetview") else source

    @field_validator("hazards", mode="before")
    @classmethod
    def _hazards_in_any_case(cls, hazards: Any) -> Any:
        known = {*Hazard.model_fields, "hazard_name", "hazard_category"}
        if not isinstance(hazards, list) or not all(isinstance(hazard, dict) for hazard in hazards):
            return hazards
        return [{key.lower() if key.lower() in known else key: v for key, v in hazard.items()} for hazard in hazards]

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
    def may_be_learned_from(self) -> bool:
        return self.split != "test" and (self.split is not None or not self.between_splits)

    @property
    def image_path(self) -> Path | None:
        return locate(self._file.parent, self.image) if self.image else None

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

    write_rows(
        path,
        (r.model_copy(update={"image": named_from(path, r.image_path)}) if r.image_path else r for r in records),
    )


def named_from(file: Path, image: Path) -> str:
    # No relative path leads to another Windows drive.
    same_drive = image.absolute().anchor == file.absolute().anchor
    return Path(os.path.relpath(image, file.parent) if same_drive else image.absolute()).as_posix()


def require_new(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists. Choose a new file.")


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
