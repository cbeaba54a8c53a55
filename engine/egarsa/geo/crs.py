"""Bringing a layer into WGS 84 and out again, or saying why that cannot be trusted."""

import geopandas
import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError, ProjError

from egarsa.errors import InputError

WGS84 = "EPSG:4326"
WGS84_RADIUS_M = 6378137


def parse_crs(crs: str) -> CRS:
    try:
        return CRS(crs)
    except CRSError as error:
        raise InputError(f"{crs} is not a known CRS. Give one such as EPSG:32646.") from error


def require_datum_shift(crs: CRS, name: str) -> None:
    try:
        # On another ellipsoid, PROJ's guess of no datum shift can be hundreds of metres off.
        alike = crs.ellipsoid is not None and crs.ellipsoid.semi_major_metre == WGS84_RADIUS_M
        Transformer.from_crs(crs, WGS84, allow_ballpark=alike)
    except ProjError as error:
        raise InputError(
            f"No datum shift is known for {crs.name}, the CRS of {name}, so it could land hundreds of "
            "metres off. Give an EPSG code as --crs, or reproject it in QGIS."
        ) from error


def to_wgs84(features: geopandas.GeoDataFrame, crs: str | None, name: str) -> geopandas.GeoDataFrame:
    """`crs` replaces whatever the layer says of itself."""
    source = parse_crs(crs) if crs else features.crs
    if source is None or source.ellipsoid is None or source.name.startswith("Undefined"):
        raise InputError(f"{name} has no CRS. Assign one in QGIS, or for roads give it as --crs EPSG:….")
    require_datum_shift(source, name)
    placed = features.set_crs(source, allow_override=True).to_crs(WGS84)
    if not (np.abs(placed.total_bounds) <= (180, 90, 180, 90)).all():
        raise InputError(
            f"The coordinates of {name} do not fit its CRS, {source.name}: they may be metres labelled as "
            "degrees, or latitude first. Assign the right CRS in QGIS, or for roads give it as --crs."
        )
    return placed
