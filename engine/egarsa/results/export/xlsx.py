"""An Excel workbook: a list for people to read, and all the fields under their own names. Text stays text."""

from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import shapely
import xlsxwriter
from pyproj import CRS
from xlsxwriter.exceptions import FileCreateError

from egarsa.audit.vocabulary import HAZARD_FIELDS
from egarsa.errors import InputError
from egarsa.results.export.common import CONTROLS, CUT, as_table
from egarsa.results.export.field_project import VERDICTS
from egarsa.results.export.selection import Extract
from egarsa.results.export.summary_fields import SUMMARY_FIELDS
from egarsa.results.store.schema import TABLES, columns

# A worksheet's limits.
CELL_CHARACTERS, MOST_ROWS, MOST_LINKS = 32_767, 1_048_575, 65_000
# This is about a metre. It keeps a long site's line within a cell.
SIMPLIFY_DEGREES = 1e-5
# Of an audit's own fields, the list shows these. It shows all of the user's, and all of a works list's or a summary's.
LISTED = """rank site_id site_name hazard road chainage length_m priority est est_low est_high p_top risk status
status_on site_note hazards radius_m advice captured"""
NOT_LISTED = ("model", "model_note", "model_qual", "unknown_km")
WIDE = ("site_name", "advice", "hazards", "treatment")
NUMBER_FORMATS = {
    "p_top": "0%",
    "quantity": "0.0##",
    **dict.fromkeys(("rate", "cost", "site_cost", "running"), "[<1000]General;#,##0"),
}


def write_xlsx(extract: Extract, path: Path, crs: CRS) -> None:
    if len(extract.rows) > MOST_ROWS:
        raise InputError(f"A worksheet holds {MOST_ROWS:,} rows, and these are {len(extract.rows):,}. Use .csv.")
    try:
        with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
            # The list of works already shows every field, and it has ten rows or so for each site.
            if extract.layer != "works":
                header, rows = as_table(extract, crs)
                write_rows(add_sheet(book, extract.layer, header, [16] * len(header)), rows)
            _write_list(book, extract)
            if extract.layer == "stretches":
                _write_field_form(book, extract)
            write_rows(add_sheet(book, "about", ["About", "this export"], [18, 120]), extract.about.items())
            meanings = ((name, field.alias) for name, field in extract.fields.items())
            write_rows(add_sheet(book, "fields", ["field", "meaning"], [18, 40]), meanings)
    except FileCreateError as error:
        raise OSError(str(error)) from error


def add_sheet(
    book: Any, title: str, header: Sequence[str], widths: Sequence[int], formats: Sequence[str | None] = ()
) -> Any:
    sheet, bold = book.add_worksheet(title), book.add_format({"bold": True, "text_wrap": True, "valign": "top"})
    sheet.freeze_panes(1, 0)
    for place, (heading, width, shown) in enumerate(zip_longest(header, widths, formats)):
        sheet.set_column(place, place, width, shown and book.add_format({"num_format": shown}))
        sheet.write_string(0, place, _fitting(heading), bold)
    return sheet


def write_rows(sheet: Any, rows: Iterable[Sequence[Any]], links: Sequence[str | None] = ()) -> None:
    """Each of the `links` goes into a last cell of its row."""
    linked: set[str] = set()
    for number, row in enumerate(rows, 1):
        for place, value in enumerate(row):
            if isinstance(value, str):
                sheet.write_string(number, place, _fitting(value))
            elif value is not None:
                sheet.write_number(number, place, value)
        # The rows of one place share its first row's link, since links are slow to write and a sheet holds few.
        link = links[number - 1] if links else None
        if link and link not in linked and len(linked) < MOST_LINKS:
            linked.add(link)
            sheet.write_url(number, len(row), link, string="Open the map")


def map_links(extract: Extract) -> list[str | None]:
    points = shapely.bounds(shapely.point_on_surface([row["geom"] for row in extract.rows]))[:, :2].round(6).tolist()
    link = "https://www.openstreetmap.org/?mlat={1}&mlon={0}#map=17/{1}/{0}"
    return [link.format(*point) if row["geom"] else None for row, point in zip(extract.rows, points, strict=True)]


def _write_list(book: Any, extract: Extract) -> None:
    ours = columns(TABLES[extract.layer]) if extract.layer in TABLES else {}
    names = [name for name in LISTED.split() if name in ours]
    names += [name for name in extract.fields if name not in ours and name not in NOT_LISTED]
    formats = [NUMBER_FORMATS.get(name, "#,##0" if _is_rounded(name, ours) else None) for name in names]
    header, widths = [extract.fields[name].alias for name in names], [42 if name in WIDE else 15 for name in names]
    sheet = add_sheet(book, "List", [*header, "Map"], [*widths, 15], formats)
    decimals = [
        0 if shown == "#,##0" and name not in NUMBER_FORMATS else None
        for name, shown in zip(names, formats, strict=True)
    ]
    rows = (
        [
            row[name] if own is None or row[name] is None else round(row[name])
            for name, own in zip(names, decimals, strict=True)
        ]
        for row in extract.rows
    )
    write_rows(sheet, rows, map_links(extract))
    sheet.activate()
    sheet.autofilter(0, 0, len(extract.rows), len(names))


def _write_field_form(book: Any, extract: Extract) -> None:
    """A sheet that a field team fills in, and that `egarsa review --from` reads back."""
    header = ["Rank", "Site id", "Name", "Verdict", "Date", "Note", "Latitude", "Longitude", "Site line"]
    sheet = add_sheet(book, "Field", header, [7, 12, 42, 13, 13, 60, 12, 12], [None] * 4 + ["yyyy-mm-dd"])
    # The site's ends may move before the sheet comes back, and a verdict is of the road that the team was sent to.
    sheet.set_column(len(header) - 1, len(header) - 1, options={"hidden": True})
    lines = shapely.to_wkt(shapely.simplify([row["geom"] for row in extract.rows], SIMPLIFY_DEGREES), 7).tolist()
    write_rows(
        sheet,
        (
            [row["rank"], row["site_id"], row["site_name"], *[None] * 5, line]
            for row, line in zip(extract.rows, lines, strict=True)
        ),
    )
    sheet.data_validation(1, 3, MOST_ROWS, 3, {"validate": "list", "source": list(map(str, VERDICTS))})


def _is_rounded(name: str, ours: Collection[str]) -> bool:
    """Estimates and our lengths need no decimals. A field of the user's stays as it is."""
    is_ours = name in ours or (not ours and name in SUMMARY_FIELDS)
    return is_ours and (name.startswith("est") or name.endswith(("_m", "_pc")) or name in HAZARD_FIELDS)


def _fitting(text: str) -> str:
    text = CONTROLS.sub("", text)
    return text if len(text) <= CELL_CHARACTERS else text[: CELL_CHARACTERS - 1] + CUT
