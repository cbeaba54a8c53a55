"""KML with colours, in which text stays text."""

from html import escape
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement  # nosec B405 - XML is only written

import shapely
from pyproj import CRS

from egarsa.results.export.common import CONTROLS, about_text, road_and_chainage
from egarsa.results.export.selection import Extract
from egarsa.results.styles.layers import COLOURS, GREY, PRIORITY_COLOURS

KML_TYPES = {"TEXT": "string", "REAL": "double", "INTEGER": "int", "BOOLEAN": "int"}
SHOWN_IN_KML = (
    "rank",
    "site_id",
    "priority",
    "status",
    "site_state",
    "status_on",
    "site_note",
    "hazard",
    "road",
    "chainage",
    "risk",
    "hazards",
    "advice",
    "captured",
    "credit",
    "model",
    "model_note",
)


def write_kml(extract: Extract, path: Path, crs: CRS) -> None:
    """Written here, as GDAL's has no colours, and leaves a viewer to render the fields as HTML."""
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = SubElement(root, "Document")
    _add(document, "name", extract.layer)
    _add(document, "description", escape(about_text(extract)).replace("\n", "<br>"))
    for name, colour in (
        *COLOURS.items(),
        *((f"priority{p}", c) for p, c in PRIORITY_COLOURS.items()),
        ("unknown", GREY),
    ):
        style = SubElement(document, "Style", id=str(name))
        line, reversed_colour = SubElement(style, "LineStyle"), f"ff{colour[5:7]}{colour[3:5]}{colour[1:3]}"
        _add(line, "color", reversed_colour)
        _add(line, "width", 5)
        _add(SubElement(style, "IconStyle"), "color", reversed_colour)
        _add(SubElement(style, "BalloonStyle"), "text", "$[description]")
    schema = SubElement(document, "Schema", name=extract.layer, id="fields")
    for name, field in extract.fields.items():
        SubElement(schema, "SimpleField", name=CONTROLS.sub("", name), type=KML_TYPES.get(field.type, "string"))
    for row in extract.rows:
        mark = SubElement(document, "Placemark")
        _add(mark, "name", row.get("site_name") or road_and_chainage(row))
        shown = [name for name in SHOWN_IN_KML if row.get(name) is not None]
        _add(mark, "description", "<br>".join(escape(f"{extract.fields[n].alias}: {row[n]}") for n in shown))
        _add(mark, "styleUrl", f"#priority{row['priority']}" if row.get("priority") else f"#{row['risk'] or 'unknown'}")
        values = SubElement(SubElement(mark, "ExtendedData"), "SchemaData", schemaUrl="#fields")
        for name in extract.fields:
            if row[name] is not None:
                _add(values, "SimpleData", row[name]).set("name", CONTROLS.sub("", name))
        shape = SubElement(mark, row["geom"].geom_type)
        _add(shape, "coordinates", " ".join(f"{x:.7f},{y:.7f}" for x, y in shapely.get_coordinates(row["geom"])))
    ElementTree(root).write(path, encoding="UTF-8", xml_declaration=True)


def _add(parent: Element, tag: str, value: object) -> Element:
    element = SubElement(parent, tag)
    element.text = CONTROLS.sub("", str(value))
    return element
