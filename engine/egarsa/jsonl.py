"""JSON Lines files whose rows each have a `record_id`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from egarsa.errors import InputError, explain

FAULTS_SHOWN = 50


class Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    record_id: str = Field(min_length=1)


R = TypeVar("R", bound=Row)


def read_rows(path: Path, kind: type[R]) -> dict[int, R]:
    """The rows by line number. Any fault refuses the whole file, naming the line of each."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    rows: dict[int, R] = {}
    first_line: dict[str, int] = {}
    faults = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            row = rows[number] = kind.model_validate(json.loads(line))
        except ValidationError as error:
            faults.append(f"line {number}: {explain(error)}")
        except json.JSONDecodeError as error:
            faults.append(f"line {number}: not one whole JSON object ({error.msg}, column {error.colno})")
        else:
            if first_line.setdefault(row.record_id, number) != number:
                faults.append(f"line {number}: record_id {row.record_id} repeats line {first_line[row.record_id]}")
    refuse_faults(path, faults)
    return rows


def refuse_faults(path: Path, faults: list[str]) -> None:
    if faults:
        more = [f"and {len(faults) - FAULTS_SHOWN} more"] if len(faults) > FAULTS_SHOWN else []
        raise InputError("\n  ".join([f"{path} has {len(faults)} fault(s):", *faults[:FAULTS_SHOWN], *more]))


def as_line(row: Row) -> str:
    return row.model_dump_json(exclude_unset=True) + "\n"


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    """Replaces the file in one step, so that an interruption leaves the old one whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(path.name + ".tmp")
    unfinished.write_text("".join(map(as_line, rows)), "utf-8")
    unfinished.replace(path)
