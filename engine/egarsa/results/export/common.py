"""What the export formats share."""

import math
import re
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from egarsa.domain import before_chainage
from egarsa.errors import InputError
from egarsa.geo.crs import WGS84
from egarsa.results.export.selection import Extract, free_name

DTYPES = {"REAL": "float64", "INTEGER": "Int64", "BOOLEAN": "boolean"}
CUT = "…"
# XML cannot hold these.
CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def placed(extract: Extract, crs: CRS) -> geopandas.GeoSeries:
    geometries = geopandas.GeoSeries([row["geom"] for row in extract.rows], crs=WGS84).to_crs(crs)
    if not (abs(geometries.total_bounds) < 1e10).all():
        raise InputError(f"These roads lie outside what {crs.name} can show. Give another --crs.")
    return geometries


def road_and_chainage(row: dict[str, Any]) -> str:
    return before_chainage(f"{row['road']} ") + row["chainage"]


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
    shapes, decimals = np.asarray(placed(extract, crs).array), 7 if crs.is_geographic else 2
    if (shapely.get_type_id(shapes) == shapely.GeometryType.LINESTRING).all():
        ends, points = ["from_x", "from_y", "to_x", "to_y"], [shapely.get_point(shapes, end) for end in (0, -1)]
    else:
        ends, points = ["x", "y"], [shapely.point_on_surface(shapes)]
    places = np.hstack([shapely.bounds(own)[:, :2] for own in points]).round(decimals).tolist()
    code = ":".join(crs.to_authority() or [crs.name])
    rows = [
        [*map(row.__getitem__, extract.fields), *(None if math.isnan(value) else value for value in place), code]
        for row, place in zip(extract.rows, places, strict=True)
    ]
    return [*extract.fields, *(free_name(name, extract.fields) for name in (*ends, "crs"))], rows
