"""The formats that GDAL writes: shapefile, GeoPackage and GeoJSON."""

import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import geopandas
import pandas as pd
from pyproj import CRS

from egarsa.errors import InputError
from egarsa.geo.crs import WGS84
from egarsa.io.spreadsheets import write_sheet
from egarsa.results.export.selection import Extract
from egarsa.results.geopackage import GeoPackage
from egarsa.results.styles import STYLE_COLUMNS, style_row

DTYPES = {"TEXT": object, "REAL": "float64", "INTEGER": "Int64", "BOOLEAN": "boolean"}
# A shapefile's limits.
NAME_BYTES, TEXT_BYTES, MOST_FIELDS = 10, 254, 255
CUT = "…"


def placed(extract: Extract, crs: CRS) -> geopandas.GeoSeries:
    geometries = geopandas.GeoSeries([row["geom"] for row in extract.rows], crs=WGS84).to_crs(crs)
    if not (abs(geometries.total_bounds) < 1e10).all():
        raise InputError(f"These roads lie outside what {crs.name} can show. Give another --crs.")
    return geometries


def write_geojson(extract: Extract, path: Path, crs: CRS) -> None:
    _features(extract, crs).to_file(path, driver="GeoJSON", layer=extract.layer, DESCRIPTION=about_text(extract))


def write_geopackage(extract: Extract, path: Path, crs: CRS) -> None:
    _features(extract, crs).to_file(
        path, driver="GPKG", layer=extract.layer, VERSION="1.3", DESCRIPTION=about_text(extract)
    )
    with closing(GeoPackage(path)) as file, file.transaction():
        file.add_table("layer_styles", key="id")
        file.add_columns("layer_styles", STYLE_COLUMNS)
        file.insert("layer_styles", [_style(extract) | {"useAsDefault": True}])


def write_shapefile(extract: Extract, path: Path, crs: CRS) -> None:
    if len(extract.fields) > MOST_FIELDS:
        raise InputError(f"A shapefile holds {MOST_FIELDS} fields, and these are {len(extract.fields)}. Use .gpkg.")
    names = short_names(list(extract.fields))
    key = {"segments": "segment_id", "stretches": "rank", "frames": "frame_id"}[extract.layer]
    rows, whole_texts = [], []
    for number, row in enumerate(extract.rows, 1):
        cells = {short: row[name] for name, short in names.items()}
        long = {n: text for n, text in cells.items() if isinstance(text, str) and len(text.encode()) > TEXT_BYTES}
        whole_texts += [(number, row[key], name, text) for name, text in long.items()]
        rows.append(cells | {name: _cut(text) for name, text in long.items()} | {"geom": row["geom"]})
    short = replace(extract, rows=rows, fields={names[name]: field for name, field in extract.fields.items()})
    _features(short, crs).to_file(path, driver="ESRI Shapefile", encoding="UTF-8")

    path.with_suffix(".qml").write_text(str(_style(extract)["styleQML"]), "utf-8")
    path.with_name(f"{path.stem}_about.txt").write_text(about_text(extract) + "\n", "utf-8-sig")
    dictionary = [(names[name], name, field.alias, field.type.lower()) for name, field in extract.fields.items()]
    write_sheet(path.with_name(f"{path.stem}_fields.csv"), ["field", "full name", "meaning", "type"], dictionary)
    write_sheet(path.with_name(f"{path.stem}_text.csv"), ["row", key, "field", "whole text"], whole_texts)


def write_zipped_shapefile(extract: Extract, path: Path, crs: CRS) -> None:
    write_shapefile(extract, path.with_name(f"{path.stem.removesuffix('.shp')}.shp"), crs)
    parts = sorted(path.parent.iterdir())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for part in parts:
            archive.write(part, part.name)
            part.unlink()


def short_names(names: list[str]) -> dict[str, str]:
    """Distinct, and in the plain letters that every reader of shapefiles takes. A name that fits is kept."""

    def plain(name: str) -> str:
        letters = "".join(c if c.isascii() and c.isalnum() else "_" for c in name).strip("_")
        return (letters if letters[:1].isalpha() else f"field{letters}")[:NAME_BYTES]

    short: dict[str, str] = {}
    for name in sorted(names, key=lambda name: plain(name) != name):
        candidate, number = plain(name), 1
        while candidate.lower() in map(str.lower, short.values()):
            number += 1
            candidate = f"{plain(name)[: NAME_BYTES - len(str(number)) - 1]}_{number}"
        short[name] = candidate
    return {name: short[name] for name in names}


def about_text(extract: Extract) -> str:
    return "\n".join(f"{name}: {text}" for name, text in extract.about.items())


def _features(extract: Extract, crs: CRS) -> geopandas.GeoDataFrame:
    columns = {
        name: pd.Series([row[name] for row in extract.rows], dtype=DTYPES[field.type])
        for name, field in extract.fields.items()
    }
    # The user may have a field named geometry, and none named geom.
    return geopandas.GeoDataFrame(columns | {"geom": placed(extract, crs)}, geometry="geom")


def _style(extract: Extract) -> dict[str, object]:
    return style_row(extract.layer, extract.caveat, read_only=False)


def _cut(text: str) -> str:
    return text.encode()[: TEXT_BYTES - len(CUT.encode())].decode(errors="ignore") + CUT
