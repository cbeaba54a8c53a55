"""The formats in which text could be run or rendered: CSV, XLSX and KML. In each, it stays text."""

import re
from html import escape
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement  # nosec B405 - XML is only written

import openpyxl
import shapely
from openpyxl.styles import Font
from pyproj import CRS

from egarsa.audit.vocabulary import Risk
from egarsa.errors import InputError
from egarsa.io.spreadsheets import write_sheet
from egarsa.results.export.layers import CUT, about_text, placed
from egarsa.results.export.selection import Extract, free_name
from egarsa.results.styles import COLOURS, GREY

# XML cannot hold these.
CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# A worksheet's limits.
CELL_CHARACTERS, MOST_ROWS = 32_767, 1_048_575
KML_TYPES = {"TEXT": "string", "REAL": "double", "INTEGER": "int", "BOOLEAN": "int"}
SHOWN_IN_KML = ("rank", "road", "chainage", "risk", "hazards", "advice", "captured", "credit", "model", "model_note")


def write_csv(extract: Extract, path: Path, crs: CRS) -> None:
    header, rows = _table(extract, crs)
    lines = placed(extract, crs).to_wkt(rounding_precision=7 if crs.is_geographic else 2)
    write_sheet(
        path, [*header, free_name("WKT", extract.fields)], [[*row, line] for row, line in zip(rows, lines, strict=True)]
    )


def write_xlsx(extract: Extract, path: Path, crs: CRS) -> None:
    if len(extract.rows) > MOST_ROWS:
        raise InputError(f"A worksheet holds {MOST_ROWS:,} rows, and these are {len(extract.rows):,}. Use .csv.")
    header, rows = _table(extract, crs)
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


def write_kml(extract: Extract, path: Path, crs: CRS) -> None:
    """Written here, as GDAL's has no colours, and leaves a viewer to render the fields as HTML."""
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = SubElement(root, "Document")
    _add(document, "name", extract.layer)
    _add(document, "description", escape(about_text(extract)).replace("\n", "<br>"))
    for name, colour in (*COLOURS.items(), ("unknown", GREY)):
        style = SubElement(document, "Style", id=str(name))
        line, reversed_colour = SubElement(style, "LineStyle"), f"ff{colour[5:7]}{colour[3:5]}{colour[1:3]}"
        _add(line, "color", reversed_colour)
        _add(line, "width", 5)
        _add(SubElement(style, "IconStyle"), "color", reversed_colour)
        _add(SubElement(style, "BalloonStyle"), "text", "$[description]")
    schema = SubElement(document, "Schema", name=extract.layer, id="fields")
    for name, field in extract.fields.items():
        SubElement(schema, "SimpleField", name=CONTROLS.sub("", name), type=KML_TYPES[field.type])
    for row in extract.rows:
        mark = SubElement(document, "Placemark")
        _add(mark, "name", f"{row['road']} {row['chainage']}")
        shown = [name for name in SHOWN_IN_KML if row.get(name) is not None]
        _add(mark, "description", "<br>".join(escape(f"{extract.fields[n].alias}: {row[n]}") for n in shown))
        _add(mark, "styleUrl", f"#{row.get('risk', Risk.HIGH) or 'unknown'}")
        values = SubElement(SubElement(mark, "ExtendedData"), "SchemaData", schemaUrl="#fields")
        for name in extract.fields:
            if row[name] is not None:
                _add(values, "SimpleData", row[name]).set("name", CONTROLS.sub("", name))
        shape = SubElement(mark, row["geom"].geom_type)
        _add(shape, "coordinates", " ".join(f"{x:.7f},{y:.7f}" for x, y in shapely.get_coordinates(row["geom"])))
    ElementTree(root).write(path, encoding="UTF-8", xml_declaration=True)


def _table(extract: Extract, crs: CRS) -> tuple[list[str], list[list[object]]]:
    """The fields, then where each row starts and ends."""
    ends = ["x", "y"] if extract.layer == "frames" else ["from_x", "from_y", "to_x", "to_y"]
    rows, code = [], ":".join(crs.to_authority() or [crs.name])
    for row, shape in zip(extract.rows, placed(extract, crs), strict=True):
        points = shapely.get_coordinates(shape)[[0, -1]].round(7 if crs.is_geographic else 2).ravel().tolist()
        rows.append([*(row[name] for name in extract.fields), *points[: len(ends)], code])
    return [*extract.fields, *(free_name(name, extract.fields) for name in (*ends, "crs"))], rows


def _fitting(text: str) -> str:
    text = CONTROLS.sub("", text)
    return text if len(text) <= CELL_CHARACTERS else text[: CELL_CHARACTERS - 1] + CUT


def _add(parent: Element, tag: str, value: object) -> Element:
    element = SubElement(parent, tag)
    element.text = CONTROLS.sub("", str(value))
    return element
