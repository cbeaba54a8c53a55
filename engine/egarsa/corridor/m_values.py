"""Chainage that a road layer keeps as the M values of its lines."""

import warnings

import geopandas
import nanoarrow
import numpy as np
import pandas as pd
import pyogrio
import shapely

from egarsa.errors import InputError
from egarsa.geo.crs import to_wgs84
from egarsa.geo.geodesy import GEOD

# This column marks the lines that are drawn against their measures. One-way traffic still follows the drawing.
DOWNHILL = "egarsa_downhill"


def is_measured(source: str, layer: str | None) -> bool:
    if not source.lower().endswith((".shp", ".gpkg")):
        return False
    with warnings.catch_warnings(record=True, action="always") as caught:
        pyogrio.list_layers(source)
    return any("Measured" in str(warning.message) for warning in caught or ())


def with_measures(features: geopandas.GeoDataFrame, source: str, layer: str | None) -> geopandas.GeoDataFrame:
    """Adds the field M with each line's least measure in metres, and the column `DOWNHILL`."""
    with (
        warnings.catch_warnings(action="ignore"),
        pyogrio.open_arrow(source, layer, columns=[], return_fids=True) as (_, stream),
    ):
        table = list(nanoarrow.Array(stream).iter_py())
    measured = {fid: shapely.from_wkb(wkb) for fid, wkb in (row.values() for row in table)}
    rows = [(fid, line) for fid in features.index for line in _unbroken(measured[fid])]
    ends = np.array([_ends(line) for _, line in rows])
    if not np.isfinite(ends).all():
        raise InputError(f"The lines of {source} have no M values, and there is no field M.")
    features = features.loc[[fid for fid, _ in rows]]
    features = features.set_geometry([shapely.force_2d(line) for _, line in rows], crs=features.crs)
    # A feature's later parts become features, with ids that the layer does not use.
    is_later = features.index.duplicated()
    features.index = pd.Index(np.where(is_later, max(measured) + is_later.cumsum(), features.index))

    lengths_m = np.array([GEOD.geometry_length(line) for line in to_wgs84(features, None, source).geometry])
    metres_a_unit = lengths_m.sum() / max(abs(np.diff(ends)).sum(), 1e-9)
    if not (units := [unit for unit in (1, 1000) if 0.8 < metres_a_unit / unit < 1.25]):
        raise InputError(f"The M values of {source} are neither metres nor kilometres along their lines.")
    return features.assign(M=(units[0] * ends.min(axis=1)).round(3), **{DOWNHILL: ends[:, 1] < ends[:, 0]})


def _unbroken(line: shapely.Geometry) -> list[shapely.Geometry]:
    """Returns the line itself if its measures run on from each part to the next, and otherwise its parts."""
    parts = [part for part in shapely.get_parts(line) if not part.is_empty]
    ends = np.array([_ends(part) for part in parts])
    return [line] if np.allclose(ends[1:, 0], ends[:-1, 1], rtol=0, atol=1e-3) else parts


def _ends(line: shapely.Geometry) -> np.ndarray:
    return shapely.get_coordinates(line, include_m=True)[[0, -1], 2]
