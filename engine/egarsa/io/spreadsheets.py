"""Tables as people save them from a spreadsheet, and tables for people to open in one."""

import csv
import io
import locale
import os
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, time
from itertools import count, islice
from pathlib import Path
from typing import Any

from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.io.staging import staged

# Each column's key, and the headers that it may have: in lower case, the preferred first.
Columns = Mapping[str, Sequence[str]]
Cells = dict[str, str]
# Rows by the number that a spreadsheet shows.
Rows = dict[int, list[str]]
DELIMITERS = ",;\t|"
SHEETS = (".csv", ".tsv", ".xlsx")
# Excel saves plain CSV in the computer's own code page. Among many, a short table would often be guessed wrong.
CODE_PAGE = (
    "cp1252" if locale.getencoding().lower() in ("utf-8", "cp65001") or os.name != "nt" else locale.getencoding()
)
# Word processors put these in place of a space and a minus.
LOOK_ALIKES = str.maketrans("\u00a0\u202f\u2212", "  -")
YES_OR_NO = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False, "": None}
# The header is looked for in so many rows, below any title.
TITLE_ROWS = 20
# A spreadsheet would run a cell that starts like this.
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def read_sheet(
    path: Path, columns: Columns, required: Sequence[str], feedback: Feedback | None = None
) -> dict[int, Cells]:
    """Returns a CSV or XLSX file's rows that are not blank, by the number that a spreadsheet shows."""
    is_workbook = path.suffix.lower() == ".xlsx"
    try:
        text = "" if is_workbook else _decoded(path, feedback or Feedback())
        readings = _worksheets(path) if is_workbook else {d: dict(enumerate(_reader(text, d), 1)) for d in DELIMITERS}
    except (OSError, csv.Error, KeyError, SyntaxError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error
    # The right delimiter, or the right worksheet, is the one that shows the header.
    tables = {name: table for name, rows in readings.items() if (table := _table(rows, columns, required))}
    if not tables:
        closest = max(
            (row for rows in readings.values() for row in islice(rows.values(), TITLE_ROWS)),
            default=[],
            key=lambda row: (len(find_columns(row, columns)), len(row)),
        )
        raise missing_columns(path, closest, columns, required)
    filled = [name for name, (_, rows) in tables.items() if rows]
    if is_workbook and len(filled) > 1:
        raise InputError(
            f"{path} has such a table on several worksheets: {', '.join(filled):.200}. Put all rows on one, or hide "
            "those that do not count."
        )
    chosen = (filled or list(tables))[0]
    _refuse_open_quote(path, text, chosen)
    header, rows = tables[chosen]
    places = find_columns(header, columns)
    used = [header[place].strip() for place in sorted(places.values())]
    if feedback and (unused := [name.strip() for name in header if name.strip() and name.strip() not in used]):
        feedback.info(f"{path.name}: the columns {', '.join(used)} are used, and {', '.join(unused):.300} not.")
    return _cells(path, rows, header, places, columns)


def find_columns(header: Sequence[str], columns: Columns) -> dict[str, int]:
    names = [_plain(name) for name in header]
    found = {key: next((name for name in spellings if name in names), None) for key, spellings in columns.items()}
    return {key: names.index(name) for key, name in found.items() if name}


def missing_columns(path: Path, header: Sequence[str], columns: Columns, required: Sequence[str]) -> InputError:
    absent = [key for key in required if key not in find_columns(header, columns)]
    return InputError(f"{path} has no {' or '.join(absent)} column. Its header reads: {', '.join(header):.300}.")


def require_csv(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise InputError(f"The sheet is written as CSV, so its name must end in .csv, unlike {path.name}.")


def write_sheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """CSV that Excel reads as UTF-8, and in which text stays text."""
    require_csv(path)
    with staged(path, overwrite=True) as new, new.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(
            [f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row]
            for row in (header, *rows)
        )


def _plain(name: str) -> str:
    """Letter case, spaces and a unit in brackets do not count."""
    return re.sub(r"[\s-]+", "_", re.sub(r"\s*[(\[].*[)\]]\s*$", "", name).strip().lower())


def _decoded(path: Path, feedback: Feedback) -> str:
    # It is imported here, since it takes longer than a review does.
    from charset_normalizer import from_bytes

    encodings = ["utf_8", "utf_16", CODE_PAGE]
    decoded = from_bytes(path.read_bytes(), threshold=1, cp_isolation=encodings, preemptive_behaviour=False).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{path} is not text in a known encoding. Save it as CSV UTF-8.")
    text = str(decoded).removeprefix("\ufeff")
    if not decoded.encoding.startswith("utf") and (word := re.search(r"\w*[^\0-\x7f]\w*", text)):
        feedback.warning(
            f"{path.name} is not UTF-8, so it is read as {CODE_PAGE}, which gives {word[0]!r:.40}. "
            "If that is wrong, save it as CSV UTF-8."
        )
    return text


def _reader(text: str, delimiter: str, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text, ""), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _refuse_open_quote(path: Path, text: str, delimiter: str) -> None:
    """A quote that is never closed takes the following rows into its cell. A stray one within a row does no harm."""
    if '"' not in text:
        return
    reader = _reader(re.sub(r'" +', '"', text), delimiter, strict=True)
    for number in count(1):
        first_line = reader.line_num + 1
        try:
            next(reader)
        except StopIteration:
            return
        except csv.Error:
            if reader.line_num > first_line:
                raise InputError(f"{path}, row {number} opens a quote that is not closed.") from None


def _worksheets(path: Path) -> dict[str, Rows]:
    """Returns the visible ones by name. A hidden one is often an old draft."""
    import openpyxl

    def as_text(value: object) -> str:
        is_only_a_date = isinstance(value, datetime) and value.time() == time()
        return "" if value is None else str(value)[: 10 if is_only_a_date else None]

    # In this mode, a million formatted rows that are empty cost next to nothing.
    book: Any = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    for sheet in book:
        sheet.reset_dimensions()
    return {
        sheet.title: {number: list(map(as_text, row)) for number, row in enumerate(sheet.values, 1) if row}
        for sheet in book
        if sheet.sheet_state == "visible"
    }


def _table(rows: Rows, columns: Columns, required: Sequence[str]) -> tuple[list[str], Rows] | None:
    """Returns the header and the filled rows below it, or None if no header has the required columns."""
    for number, header in islice(rows.items(), TITLE_ROWS):
        if find_columns(header, columns).keys() >= set(required):
            return header, {n: row for n, row in rows.items() if n > number and row != header and "".join(row).strip()}
    return None


def _cells(path: Path, rows: Rows, header: list[str], places: dict[str, int], columns: Columns) -> dict[int, Cells]:
    names = [_plain(name) for name in header]
    if twice := [names[place] for place in places.values() if names.count(names[place]) > 1]:
        raise InputError(f"{path} has more than one column named {twice[0]}. Keep one.")
    width = max(place for place, name in enumerate(names) if name) + 1
    sheet = {}
    for number, row in rows.items():
        if "".join(row[width:]).strip() and len(row) > len(header):
            raise InputError(
                f"{path}, row {number} has more cells than the header. With decimal commas, separate the columns "
                "by semicolons, or put the numbers in quotes."
            )
        cells = {key: row[place].translate(LOOK_ALIKES).strip() for key, place in places.items() if place < len(row)}
        # Without the mark that `write_sheet` put before a would-be formula.
        sheet[number] = dict.fromkeys(columns, "") | {
            key: cell[1:] if cell[:1] == "'" and FORMULA.match(cell, 1) else cell for key, cell in cells.items()
        }
    return sheet
