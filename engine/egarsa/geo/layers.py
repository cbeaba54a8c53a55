"""Reading any layer of the user's into WGS 84, and measuring near the roads in metres."""

from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import Transformer

from egarsa.errors import InputError
from egarsa.geo.crs import WGS84, to_wgs84


def read_layer(path: Path, layer: str | None = None) -> tuple[geopandas.GeoDataFrame, str]:
    """Returns the features in WGS 84, and the layer's own CRS."""
    try:
        names = [name for name, kind in pyogrio.list_layers(path) if kind]
        if not layer and len(names) != 1:
            raise InputError(
                f"{path} has {len(names)} layers with geometry. Choose one with --layer: {', '.join(names)}."
            )
        features = pyogrio.read_dataframe(path, layer or names[0], force_2d=True, datetime_as_string=True)
    except (DataSourceError, DataLayerError) as error:
        raise InputError(f"{path} cannot be read as a layer: {error}") from error
    if features.geometry.isna().all():
        raise InputError(f"{path} has no feature with a geometry.")
    return to_wgs84(features, None, str(path)), features.crs.to_2d().to_wkt()


def in_metres(roads: Any, *others: Any) -> list[Any]:
    """Projects arrays of WGS 84 geometries onto a plane that touches the earth at the middle of the first."""
    west, south, east, north = shapely.total_bounds(roads)
    plane = f"+proj=sterea +lon_0={(west + east) / 2} +lat_0={(south + north) / 2} +ellps=WGS84"
    project: Any = Transformer.from_crs(WGS84, plane, always_xy=True).transform
    return [shapely.transform(np.asarray(own), project, interleaved=False) for own in (roads, *others)]


def attribute_rows(features: geopandas.GeoDataFrame) -> list[dict[Any, Any]]:
    """Each feature's attributes as plain values, with None for null. Whole numbers stay whole beside a null."""
    table = features.drop(columns=features.geometry.name).convert_dtypes()
    return table.astype(object).where(table.notna(), None).to_dict("records") or [{} for _ in range(len(features))]
