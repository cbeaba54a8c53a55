"""JSON Lines files whose rows each have a `record_id`. The same rows can be read from a spreadsheet."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from egarsa.errors import InputError, explain
from egarsa.io.spreadsheets import SHEETS, read_sheet
from egarsa.io.staging import write_text

FAULTS_SHOWN = 50
OTHER_NAMES = {"lat": "latitude", "lon": "longitude", "lng": "longitude", "long": "longitude"}
NUMBERS = ("latitude", "longitude", "heading")


class Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    record_id: str = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _as_people_write_it(cls, row: Any) -> Any:
        """Keys in any letter case, and decimal commas. A user's own keys stay as they are."""
        if not isinstance(row, dict):
            return row
        tidy = {}
        for key, value in row.items():
            name = OTHER_NAMES.get(key.lower(), key.lower())
            name = name if name in cls.model_fields and (name == key or name not in row) else key
            tidy[name] = value.replace(",", ".") if name in NUMBERS and isinstance(value, str) else value
        return tidy


R = TypeVar("R", bound=Row)


def read_rows(path: Path, kind: type[R]) -> dict[int, R]:
    """The rows by line number. Any fault refuses the whole file, naming the line of each."""
    lines = _sheet_rows(path, kind) if path.suffix.lower() in SHEETS else _lines(path)
    rows: dict[int, R] = {}
    first_line: dict[str, int] = {}
    faults = []
    for number, line in lines.items():
        try:
            row = rows[number] = kind.model_validate(json.loads(line) if isinstance(line, str) else _parsed(line))
        except ValidationError as error:
            faults.append(f"line {number}: {explain(error)}")
        except json.JSONDecodeError as error:
            faults.append(f"line {number}: not one whole JSON object ({error.msg}, column {error.colno})")
        else:
            if first_line.setdefault(row.record_id, number) != number:
                faults.append(f"line {number}: record_id {row.record_id} repeats line {first_line[row.record_id]}")
    refuse_faults(path, faults)
    return rows


def _lines(path: Path) -> dict[int, str]:
    try:
        lines = {n: line for n, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1) if line.strip()}
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    # A title has none of JSON's marks, so a damaged first record is not taken for one.
    first = next((n for n, line in lines.items() if set(line) & set('{}["')), 0)
    return {number: line for number, line in lines.items() if number >= first}


def _sheet_rows(path: Path, kind: type[Row]) -> dict[int, dict[str, str]]:
    columns = {
        name: [name, *(other for other, own in OTHER_NAMES.items() if own == name)] for name in kind.model_fields
    }
    return read_sheet(path, columns, ["record_id"])


def _parsed(cells: dict[str, str]) -> dict[str, Any]:
    """A list is written in its cell as JSON."""
    return {
        key: json.loads(cell) if cell.startswith(("[{", '["', "[]")) else cell for key, cell in cells.items() if cell
    }


def refuse_faults(path: Path, faults: list[str]) -> None:
    if faults:
        more = [f"and {len(faults) - FAULTS_SHOWN} more"] if len(faults) > FAULTS_SHOWN else []
        raise InputError("\n  ".join([f"{path} has {len(faults)} fault(s):", *faults[:FAULTS_SHOWN], *more]))


def as_line(row: Row) -> str:
    return row.model_dump_json(exclude_unset=True) + "\n"


def require_json_lines(path: Path) -> None:
    if path.suffix.lower() in SHEETS:
        raise InputError(f"Records are written as JSON Lines, so {path.name} must be a .jsonl file.")


def drop_torn_line(path: Path) -> None:
    """Of a file that is appended to: a power cut can leave its last line half written."""
    content = path.read_bytes()
    last = content.rpartition(b"\n")[2]
    if last.startswith(b'{"record_id":'):
        with path.open("rb+") as file:
            file.truncate(len(content) - len(last))


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    """Replaces the file in one step, so that an interruption leaves the old one whole."""
    require_json_lines(path)
    write_text(path, "".join(map(as_line, rows)))
