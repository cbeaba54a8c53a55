"""What the export formats share."""

import re

import geopandas
import pandas as pd
import shapely
from pyproj import CRS

from egarsa.errors import InputError
from egarsa.geo.crs import WGS84
from egarsa.results.export.selection import Extract, free_name
from egarsa.results.store.stored_styles import Style
from egarsa.results.styles.layers import layer_style

DTYPES = {"REAL": "float64", "INTEGER": "Int64", "BOOLEAN": "boolean"}
CUT = "…"
# XML cannot hold these.
CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def placed(extract: Extract, crs: CRS) -> geopandas.GeoSeries:
    geometries = geopandas.GeoSeries([row["geom"] for row in extract.rows], crs=WGS84).to_crs(crs)
    if not (abs(geometries.total_bounds) < 1e10).all():
        raise InputError(f"These roads lie outside what {crs.name} can show. Give another --crs.")
    return geometries


def about_text(extract: Extract) -> str:
    return "\n".join(f"{name}: {text}" for name, text in extract.about.items())


def as_features(extract: Extract, crs: CRS) -> geopandas.GeoDataFrame:
    columns = {
        name: pd.Series([row[name] for row in extract.rows], dtype=DTYPES.get(field.type, object))
        for name, field in extract.fields.items()
    }
    # The user may have a field named geometry, and none named geom.
    return geopandas.GeoDataFrame(columns | {"geom": placed(extract, crs)}, geometry="geom")


def as_table(extract: Extract, crs: CRS) -> tuple[list[str], list[list[object]]]:
    """The fields, then where each row starts and ends."""
    ends = ["x", "y"] if extract.layer in ("frames", "spots") else ["from_x", "from_y", "to_x", "to_y"]
    rows, code = [], ":".join(crs.to_authority() or [crs.name])
    for row, shape in zip(extract.rows, placed(extract, crs), strict=True):
        points = shapely.get_coordinates(shape)[[0, -1]].round(7 if crs.is_geographic else 2).ravel().tolist()
        rows.append([*(row[name] for name in extract.fields), *points[: len(ends)], code])
    return [*extract.fields, *(free_name(name, extract.fields) for name in (*ends, "crs"))], rows


def export_style(extract: Extract) -> Style:
    return layer_style(extract.layer, extract.caveat, read_only=False)
