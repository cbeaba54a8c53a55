"""An Excel workbook, in which text stays text."""

from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.styles import Font
from pyproj import CRS

from egarsa.errors import InputError
from egarsa.results.export.common import CONTROLS, CUT, as_table
from egarsa.results.export.selection import Extract

# A worksheet's limits.
CELL_CHARACTERS, MOST_ROWS = 32_767, 1_048_575


def write_xlsx(extract: Extract, path: Path, crs: CRS) -> None:
    if len(extract.rows) > MOST_ROWS:
        raise InputError(f"A worksheet holds {MOST_ROWS:,} rows, and these are {len(extract.rows):,}. Use .csv.")
    header, rows = as_table(extract, crs)
    book = openpyxl.Workbook()
    book.remove(book.active)
    sheets: tuple[tuple[str, list[Any], list[int]], ...] = (
        (extract.layer, [header, *rows], [40 if name in ("advice", "hazards", "scene") else 16 for name in header]),
        ("about", [["About", "this export"], *extract.about.items()], [18, 120]),
        ("fields", [["field", "meaning"], *((name, f.alias) for name, f in extract.fields.items())], [18, 40]),
    )
    for title, table, widths in sheets:
        sheet = book.create_sheet(title)
        sheet.freeze_panes = "A2"
        for number, row in enumerate(table, 1):
            for place, value in enumerate(row, 1):
                cell = sheet.cell(number, place, _fitting(value) if isinstance(value, str) else value)
                if isinstance(value, str):
                    # The library would store text that starts with = as a formula.
                    cell.data_type = "s"
        for cell, width in zip(sheet[1], widths, strict=True):
            cell.font, sheet.column_dimensions[cell.column_letter].width = Font(bold=True), width
    book.save(path)


def _fitting(text: str) -> str:
    text = CONTROLS.sub("", text)
    return text if len(text) <= CELL_CHARACTERS else text[: CELL_CHARACTERS - 1] + CUT
