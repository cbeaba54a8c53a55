"""Reading a road layer's lines. The file is never written to."""

import warnings
import zipfile
from pathlib import Path, PurePosixPath

import geopandas
import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from egarsa.corridor.m_values import is_measured, with_measures
from egarsa.corridor.options import RoadOptions
from egarsa.errors import InputError
from egarsa.feedback import Feedback

LINES = ("LineString", "MultiLineString")
NOT_ROADS = (
    "footway",
    "path",
    "cycleway",
    "steps",
    "bridleway",
    "pedestrian",
    "corridor",
    "platform",
    "proposed",
    "construction",
)


def read_lines(path: Path, options: RoadOptions, feedback: Feedback) -> geopandas.GeoDataFrame:
    """The features that have a line of some length, in the layer's CRS and indexed by feature id."""
    if not path.exists():
        raise InputError(f"The road file {path} does not exist.")
    where, is_osm = options.where, path.suffix.lower() in (".osm", ".pbf")
    try:
        source, layer = _choose_layer(path, options.layer or ("lines" if is_osm else None))
        features = _read(source, layer, where=where, encoding=options.encoding or _default_encoding(path, source))
    except UnicodeDecodeError as error:
        raise InputError(
            f"The text in {path} is not {options.encoding or 'UTF-8'}. Give its --encoding, such as cp1252 or gbk."
        ) from error
    except (DataSourceError, DataLayerError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a road layer: {error}") from error
    if not isinstance(features, geopandas.GeoDataFrame):
        raise InputError(f"{path} is a table with no geometry. Give a layer of road lines.")
    if is_osm and "highway" in features:
        features = _osm_roads(features, keep_paths=bool(where))
    if features.empty:
        raise InputError(f"No feature of {path} matches {where}." if where else f"{path} has no features.")

    usable = _has_length(features)
    if not usable.any():
        kinds = ", ".join(sorted(features.geom_type.dropna().unique())) or "no geometry"
        raise InputError(f"{path} has no lines of any length; it holds {kinds}. Give a layer of road lines.")
    if skipped := int((~usable).sum()):
        feedback.warning(f"Skipped {skipped} feature(s) that are empty, of zero length or not lines.")
    features = features[usable]
    wants_m = (options.start_field or "").upper() == "M" and "m" not in map(str.lower, features.columns)
    if wants_m:
        return with_measures(features, source, layer)
    if not options.start_field and is_measured(source, layer):
        feedback.info("These lines have M values. To take the chainage from them, give --start-field M.")
    return features


def _default_encoding(path: Path, source: str) -> str | None:
    """GDAL would read a shapefile that names no encoding as Latin-1, which never fails and garbles most scripts."""
    if not source.lower().endswith(".shp"):
        return None
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [PurePosixPath(name).name for name in archive.namelist()]
    else:
        names = [sibling.name for sibling in path.parent.iterdir()]
    return None if f"{PurePosixPath(Path(source).name).stem}.cpg".lower() in map(str.lower, names) else "UTF-8"


def _osm_roads(features: geopandas.GeoDataFrame, keep_paths: bool) -> geopandas.GeoDataFrame:
    """OpenStreetMap's lines also hold railways, canals and footpaths."""
    roads = features[features["highway"].notna() & (keep_paths | ~features["highway"].isin(NOT_ROADS))].copy()
    for tag in ("ref", "oneway"):
        roads[tag] = roads["other_tags"].astype("string").str.extract(f'"{tag}"=>"([^"]*)"', expand=False)
    roads["oneway"] = roads["oneway"].mask(roads["oneway"].isna() & (roads["highway"] == "motorway"), "yes")
    return roads


def _read(source: str, layer: str | None, **options: object) -> geopandas.GeoDataFrame:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Measured")
        features = pyogrio.read_dataframe(
            source, layer, force_2d=True, fid_as_index=True, datetime_as_string=True, on_invalid="ignore", **options
        )
    if isinstance(features, geopandas.GeoDataFrame):
        # KML often keeps a road's line and its label's point in one feature.
        for feature_id, mixed in features.geometry[features.geom_type == "GeometryCollection"].items():
            if lines := [p for p in shapely.get_parts(shapely.get_parts(mixed)) if p.geom_type == "LineString"]:
                features.loc[feature_id, features.geometry.name] = shapely.MultiLineString(lines)  # type: ignore[call-overload]
    return features


def _has_length(features: geopandas.GeoDataFrame) -> np.ndarray:
    return features.geom_type.isin(LINES).to_numpy() & (np.nan_to_num(shapely.length(features.geometry.to_numpy())) > 0)


def _choose_layer(path: Path, wanted: str | None) -> tuple[str, str | None]:
    sources = [str(path)]
    if path.suffix.lower() == ".zip":
        # GDAL looks only at the top of an archive, and people zip whole folders.
        with zipfile.ZipFile(path) as archive:
            files = [PurePosixPath(name) for name in archive.namelist()]
        shapefiles = [file for file in files if file.suffix.lower() == ".shp" and not file.name.startswith(".")]
        sources = [f"/vsizip/{{{path}}}/{file}" for file in shapefiles] or sources
    with warnings.catch_warnings(action="ignore"):
        layers = [(source, name, kind) for source in sources for name, kind in pyogrio.list_layers(source)]
    if wanted:
        found = [(source, name) for source, name, _ in layers if name.lower() == wanted.lower()]
        if not found:
            raise InputError(f"{path} has no layer {wanted}. Its layers are: {', '.join(n for _, n, _ in layers)}.")
    else:
        found = [(s, n) for s, n, kind in layers if kind and not any(k in kind for k in ("Point", "Polygon"))]
        if len(found) > 1:
            # GPX lists layers that are empty, and KML does not say what its folders hold.
            found = [layer for layer in found if _has_length(_read(*layer, columns=[])).any()] or found[:1]
    if len(found) > 1:
        raise InputError(f"{path} has several layers. Choose one with --layer: {', '.join(n for _, n in found)}.")
    return found[0] if found else (sources[0], layers[0][1] if layers else None)
