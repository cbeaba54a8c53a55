"""A small QGIS project for a field team: the sites with a form and photos, and a layer for other places."""

from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, fromstring  # nosec B405 - only our own XML

import geopandas
import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from egarsa.errors import InputError
from egarsa.geo.crs import WGS84
from egarsa.planning.sites import SiteStatus
from egarsa.results.export.common import about_text, as_features
from egarsa.results.export.selection import Extract
from egarsa.results.styles.layers import BADGES, priority_rules
from egarsa.results.styles.qml import LayerStyle, Rule, marker, to_qml

FORM = {"verdict": "Verdict", "date": "Date of the visit", "note": "Note"}
SHOWN = ("rank", "site_id", "site_name", "chainage", "priority", "status", "hazards", "advice", "credit", "model_note")
VERDICTS = (SiteStatus.CONFIRMED, SiteStatus.DISMISSED, SiteStatus.TREATED)
SITES, PLACES = "sites", "other_places"
# QGIS adds these when a style or a project is saved into the GeoPackage.
QGIS_TABLES = "layer_styles", "qgis_projects"
ISO_DATE = "yyyy-MM-dd"


def write_field_project(extract: Extract, path: Path, crs: CRS) -> None:
    if extract.layer != "stretches" or not extract.surroundings:
        raise InputError("A field project holds sites. Leave out --layer.")
    data, shown = data_file(path), as_features(extract, crs)
    form = {name: pd.Series([None] * len(shown), dtype=object) for name in FORM}
    photos = [
        _save_photo(extract.surroundings.photos.get(row["frame_id"]), path, row["site_id"]) for row in extract.rows
    ]
    columns = form | {name: shown[name] for name in SHOWN} | {"photo": pd.Series(photos, dtype=object)}
    sites = geopandas.GeoDataFrame(columns, geometry=shown.geometry.to_numpy(), crs=crs)
    sites.to_file(data, layer=SITES, VERSION="1.3", DESCRIPTION=about_text(extract))
    pyogrio.write_dataframe(sites[[*FORM, "geometry"]][:0], data, layer=PLACES, geometry_type="Point")

    aliases = FORM | {name: extract.fields[name].alias for name in SHOWN} | {"photo": "Photo"}
    place_rule = Rule("Your own place", "", [marker("#00a0dc", 4)])
    styles = {
        PLACES: LayerStyle(FORM, "marker", [place_rule], read_only=False),
        SITES: LayerStyle(aliases, "line", priority_rules(extract.about["Model"]), badges=BADGES, read_only=False),
    }
    project = Element("qgis", version="3.40.0", projectname=path.stem)
    _add_crs(SubElement(project, "projectCrs"), crs)
    tree, layers = SubElement(project, "layer-tree-group"), SubElement(project, "projectlayers")
    for name, style in styles.items():
        source, title = f"./{data.name}|layername={name}", name.replace("_", " ").capitalize()
        SubElement(
            tree,
            "layer-tree-layer",
            id=f"egarsa_{name}",
            name=title,
            source=source,
            providerKey="ogr",
            checked="Qt::Checked",
        )
        layers.append(_layer(name, title, source, style, crs))
    properties = SubElement(project, "properties")
    SubElement(SubElement(properties, "SpatialRefSys"), "ProjectionsEnabled", type="int").text = "1"
    SubElement(SubElement(properties, "Paths"), "Absolute", type="bool").text = "false"
    ElementTree(project).write(path, "utf-8", xml_declaration=True)


def data_file(project: Path) -> Path:
    """Its name differs from the project's, since a project is often named after its audit."""
    return project.with_name(f"{project.stem}_field.gpkg")


def is_field_data(package: Path) -> bool:
    try:
        return any("verdict" in pyogrio.read_info(package, name)["fields"] for name, _ in pyogrio.list_layers(package))
    except DataSourceError:
        return False


def own_additions(package: Path) -> list[str]:
    """Names the layers and columns that a team has added and filled in. No audit reads these."""
    additions = []
    for name, _ in pyogrio.list_layers(package):
        table = pyogrio.read_dataframe(package, name, read_geometry=False, fid_as_index=True)
        if name in (SITES, PLACES):
            filled = table.columns[table.notna().any()].difference([*FORM, *SHOWN, "photo"])
            additions += [f"the column {column} of {name}" for column in filled]
        elif len(table.index) and name not in QGIS_TABLES:
            additions.append(f"the layer {name}")
    return additions


def read_field_project(path: Path) -> dict[str, dict[str, str]]:
    """Returns the filled-in cells of each feature, under a name by which a person can find it."""
    data, rows = data_file(path) if path.suffix.lower() in (".qgs", ".qgz") else path, {}
    try:
        tables = {
            name: pyogrio.read_dataframe(data, name, datetime_as_string=True) for name, _ in pyogrio.list_layers(data)
        }
    except (DataSourceError, DataLayerError) as error:
        advice = "" if data.exists() else ". If it has another name, give that GeoPackage itself."
        raise InputError(f"{data} cannot be read as a field project: {error}{advice}") from error
    if not (tables := {name: table for name, table in tables.items() if "verdict" in table}):
        raise InputError(f"{data} has no layer with a verdict field. Give the field project that an export wrote.")
    for name, table in tables.items():
        shapes = table.geometry.to_crs(WGS84) if "geometry" in table else [None] * len(table)
        for number, (record, shape) in enumerate(zip(table.to_dict("records"), shapes, strict=True), 1):
            cells = {key: str(record[key]).strip() for key in (*FORM, "site_id") if pd.notna(record.get(key))}
            cells["layer"] = name
            if shape:
                point = shape.representative_point()
                cells |= {"longitude": str(point.x), "latitude": str(point.y)}
                if name == SITES:
                    cells["line"] = shape.wkt
            rows[f"{name}, feature {number}"] = cells
    return rows


def _save_photo(jpeg: bytes | None, project: Path, site_id: str) -> str | None:
    if not jpeg:
        return None
    # The id comes from a file that anyone may have written, so it cannot name another folder.
    name = f"{project.stem}_photos/{''.join(filter(str.isalnum, site_id))}.jpg"
    (project.parent / name).parent.mkdir(exist_ok=True)
    (project.parent / name).write_bytes(jpeg)
    return name


def _add_crs(parent: Element, crs: CRS) -> None:
    own = SubElement(parent, "spatialrefsys")
    SubElement(own, "wkt").text, SubElement(own, "authid").text = crs.to_wkt(), ":".join(crs.to_authority() or ())


def _layer(name: str, title: str, source: str, style: LayerStyle, crs: CRS) -> Element:
    layer = fromstring(to_qml(style))  # nosec B314 - our own XML
    layer.tag = "maplayer"
    layer.attrib.update(
        type="vector", styleCategories="AllStyleCategories", geometry="Line" if name == SITES else "Point"
    )
    for tag, text in {"id": f"egarsa_{name}", "datasource": source, "layername": title, "provider": "ogr"}.items():
        SubElement(layer, tag).text = text
    _add_crs(SubElement(layer, "srs"), crs)
    SubElement(layer, "previewExpression").text = '"site_name"' if name == SITES else '"note"'
    widgets = SubElement(layer, "fieldConfiguration")
    _widget(widgets, "fid", "Hidden")
    _widget(
        widgets,
        "date",
        "DateTime",
        field_format=ISO_DATE,
        display_format=ISO_DATE,
        allow_null="true",
        calendar_popup="true",
    )
    _widget(widgets, "note", "TextEdit", IsMultiline="true")
    _widget(widgets, "photo", "ExternalResource", DocumentViewer="1", RelativeStorage="1")
    choices = SubElement(_widget(widgets, "verdict", "ValueMap"), "Option", type="List", name="map")
    for status in VERDICTS:
        SubElement(
            SubElement(choices, "Option", type="Map"), "Option", type="QString", name=status.capitalize(), value=status
        )
    editable = SubElement(layer, "editable")
    for field in style.aliases:
        SubElement(editable, "field", name=field, editable=str(int(field in FORM)))
    return layer


def _widget(parent: Element, field: str, kind: str, **options: str) -> Element:
    config = SubElement(SubElement(SubElement(parent, "field", name=field), "editWidget", type=kind), "config")
    values = SubElement(config, "Option", type="Map")
    for name, value in options.items():
        SubElement(values, "Option", type="QString", name=name, value=value)
    return values
