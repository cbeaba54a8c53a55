"""CSV that Excel reads as UTF-8, and in which text stays text."""

from pathlib import Path

from pyproj import CRS

from egarsa.io.spreadsheets import write_sheet
from egarsa.results.export.common import as_table, placed
from egarsa.results.export.selection import Extract, free_name


def write_csv(extract: Extract, path: Path, crs: CRS) -> None:
    header, rows = as_table(extract, crs)
    lines = placed(extract, crs).to_wkt(rounding_precision=7 if crs.is_geographic else 2).fillna("")
    write_sheet(
        path, [*header, free_name("WKT", extract.fields)], [[*row, line] for row, line in zip(rows, lines, strict=True)]
    )
