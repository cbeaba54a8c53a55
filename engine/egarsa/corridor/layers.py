"""Reading a road layer into WGS 84 lines. The file is never written to."""

from pathlib import Path

import geopandas
import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from egarsa.coordinates import to_wgs84
from egarsa.errors import InputError
from egarsa.feedback import Feedback

LINES = ("LineString", "MultiLineString")


def read_lines(
    path: Path, layer: str | None, where: str | None, crs: str | None, feedback: Feedback
) -> geopandas.GeoDataFrame:
    """The features that have a line of some length, indexed by feature id."""
    if not path.exists():
        raise InputError(f"The road file {path} does not exist.")
    try:
        features = pyogrio.read_dataframe(
            path,
            layer=layer or _only_line_layer(path),
            where=where,
            force_2d=True,
            fid_as_index=True,
            datetime_as_string=True,
            on_invalid="ignore",
        )
    except (DataSourceError, DataLayerError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a road layer: {error}") from error
    if not isinstance(features, geopandas.GeoDataFrame):
        raise InputError(f"{path} is a table with no geometry. Give a layer of road lines.")
    if features.empty:
        raise InputError(f"No feature of {path} matches {where}." if where else f"{path} has no features.")

    usable = features.geom_type.isin(LINES) & (np.nan_to_num(shapely.length(features.geometry.array)) > 0)
    if not usable.any():
        kinds = ", ".join(sorted(features.geom_type.dropna().unique())) or "no geometry"
        raise InputError(f"{path} has no lines of any length; it holds {kinds}. Give a layer of road lines.")
    if skipped := int((~usable).sum()):
        feedback.warning(f"Skipped {skipped} feature(s) that are empty, of zero length or not lines.")
    return to_wgs84(features[usable], crs, str(path))


def _only_line_layer(path: Path) -> str | None:
    layers = pyogrio.list_layers(path)
    lines = [name for name, kind in layers if kind and not any(k in kind for k in ("Point", "Polygon"))]
    if len(lines) > 1:
        raise InputError(f"{path} has several layers. Choose one with --layer: {', '.join(lines)}.")
    return lines[0] if lines else None
