"""A profile: everything that makes a model behave as it does, and what is known of its quality."""

import math
import re
from importlib.resources import files
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from egarsa.audit.answer import Provenance
from egarsa.audit.head import Head
from egarsa.audit.schema import Form
from egarsa.audit.vocabulary import NO_OFFSETS, PerLevel
from egarsa.errors import InputError, explain
from egarsa.io.digest import digest, file_digest
from egarsa.io.staging import write_text

DEFAULT_MODEL = "eg-arsa"
PROFILE_FILE = "profile.json"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_FILES = (ADAPTER_CONFIG, "adapter_model.safetensors", "adapter_model.bin")
UNMEASURED = "Its quality is unmeasured: a well-formed answer may still be nonsense."
GB = 1e9

Precision = Literal["nf4", "full"]


class Profile(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: Literal[1] = 1
    name: str
    # A hub id, or a folder. In a file, a folder starts with "." and is relative to that file.
    base: str
    revision: str = "main"
    adapter: str | None = None
    adapter_revision: str = "main"
    precision: Precision = "full"
    image_size: int = Field(1024, ge=64, le=4096)
    # Wording that differs from this project's own.
    instructions: dict[Form, str] = {}
    # The operating point δ. An audit applies it only on request.
    risk_offsets: PerLevel | None = None
    head: Head | None = None
    scope: str = "Nothing records that it was made for road-safety audits."
    quality: str = UNMEASURED
    # Whether its last measured QWK was no better than chance. None if that was never recorded.
    at_chance: bool | None = None
    # Stored profiles may hold counts of weights. Memory needs are worked out from the base's configuration instead.
    size: dict[str, int] | None = Field(None, exclude=True)

    @property
    def is_at_chance(self) -> bool:
        if self.at_chance is not None:
            return self.at_chance
        # Profiles that release 0.2.0 stored give the measurement only in words.
        if trained := re.search(r"Its QWK was (-?[\d.]+) on the (\d+) validation records", self.quality):
            return within_chance(float(trained[1]), int(trained[2]))
        tested = re.search(r"It reached QWK -?[\d.]+ \[(-?[\d.]+),", self.quality)
        return bool(tested and float(tested[1]) <= 0)

    def instruction(self, form: Form) -> str:
        return self.instructions.get(form) or form.instruction

    def provenance(self, revision: str, weights: str, adapter: str | None, precision: str) -> Provenance:
        return Provenance(
            model=self.name,
            revision=revision,
            weights=weights,
            adapter=digest(adapter, self.head.model_dump()) if self.head else adapter,
            learned_from=self.head.learned_from if self.head else [],
            precision=precision,
            instruction=digest(self.instruction(Form.FULL)),
            single_hazard_instruction=digest(self.instruction(Form.SINGLE_HAZARD)),
            image_size=self.image_size,
            scope=self.scope,
            quality=self.quality,
            offsets=self.risk_offsets or NO_OFFSETS,
        )

    def save(self, folder: Path) -> None:
        text = self.model_dump_json(indent=2, exclude_none=True) + "\n"
        write_text(folder / PROFILE_FILE, text)


def within_chance(qwk: float, records: int) -> bool:
    """Whether guessing could give this QWK. Its standard error is then at most 1 / √n, and the test is at 5%."""
    return qwk < 1.645 / math.sqrt(records)


def read_profile(path: Path) -> Profile:
    """A profile exactly as its file has it."""
    try:
        return Profile.model_validate_json(path.read_text("utf-8-sig"))
    except ValidationError as error:
        raise InputError(f"{path} is not a profile that this version reads: {explain(error)}.") from error


def find_profile(model: str) -> Profile | None:
    """The profile of a built-in name, a model folder or a profile file, with its folders made absolute."""
    built_in = {Path(entry.name).stem: entry for entry in (files("egarsa.model") / "profiles").iterdir()}
    path = Path(str(built_in.get(model, model)))
    if path.is_dir():
        path /= PROFILE_FILE
    if not path.is_file():
        return None
    profile = read_profile(path)
    if profile.base.startswith("."):
        profile.base = str((path.parent / profile.base).resolve())
    if profile.adapter and profile.adapter.startswith("."):
        profile.adapter = str((path.parent / profile.adapter).resolve())
    return profile


def adapter_digest(folder: Path) -> str:
    return digest({name: file_digest(folder / name) for name in ADAPTER_FILES if (folder / name).exists()})
