"""A table that places photos: a CSV or XLSX file, or a point layer."""

import math
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import geopandas
import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from egarsa.domain import Photo
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.geo.crs import to_wgs84
from egarsa.imagery.registry import PHOTOS
from egarsa.io.paths import locate
from egarsa.io.spreadsheets import SHEETS, YES_OR_NO, Cells, find_columns, missing_columns, read_sheet

# Each column's names in lower case, the preferred first. They include those of QGIS's "Import geotagged photos".
COLUMNS = {
    "file": ("file", "photo", "path", "image", "filename", "file_name"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng", "long"),
    "heading": ("heading", "direction", "bearing", "azimuth"),
    "captured": ("captured", "timestamp", "date"),
    "credit": ("credit", "author"),
    "licence": ("licence", "license"),
    "panorama": ("panorama",),
}
REQUIRED = ("file", "latitude", "longitude")


def read_table(path: Path, folder: Path | None, feedback: Feedback) -> list[Photo]:
    """Relative file names start at `folder`, or else beside the table."""
    is_sheet = path.suffix.lower() in (*SHEETS, ".txt")
    photos, skipped = [], []
    for number, cells in (read_sheet(path, COLUMNS, REQUIRED) if is_sheet else _read_points(path)).items():
        try:
            photo = _photo(cells, folder or path.parent)
        except ValueError as error:
            raise InputError(f"{path}, row {number}: {error}") from error
        if photo and os.path.isfile(photo.image_id):  # noqa: PTH113
            photos.append(photo)
        else:
            skipped.append(f"row {number} ({f'no file {photo.file}' if photo else 'no position'})")
    if not photos:
        raise InputError(
            f"No row of {path} has both a position and a file that exists{''.join(f'; see {s}' for s in skipped[:1])}."
        )
    if skipped:
        feedback.warning(f"Skipped {len(skipped)} row(s) of {path.name}, such as {skipped[0]}.")
    return photos


def _read_points(path: Path) -> dict[int, Cells]:
    try:
        layers = pyogrio.list_layers(path)
        points = [name for name, kind in layers if kind and (kind.startswith("Point") or kind == "Unknown")]
        if len(points) != 1:
            raise InputError(f"{path} must hold one point layer, and holds {len(points)}.")
        features = pyogrio.read_dataframe(path, layer=points[0], fid_as_index=True, datetime_as_string=True)
    except (DataSourceError, DataLayerError) as error:
        raise InputError(f"{path} is not a photo folder, a table, a point layer or a video.") from error
    if not (features.geom_type.dropna() == "Point").all() or features.empty:
        raise InputError(f"{path} must hold single points, one for each photo.")
    placed: geopandas.GeoSeries = to_wgs84(features, None, str(path)).geometry
    # First, so that the geometry wins over any attributes of these names.
    table = pd.concat([placed.y.rename("latitude"), placed.x.rename("longitude"), features], axis="columns")
    places = find_columns(list(table.columns), COLUMNS)
    if "file" not in places:
        raise missing_columns(path, list(features.columns), COLUMNS, ["file"])
    return {
        number: {key: _text(row[places[key]]) if key in places else "" for key in COLUMNS}
        for number, *row in table.itertuples()
    }


def _photo(cells: Cells, folder: Path) -> Photo | None:
    latitude, longitude = _number(cells, "latitude", 90), _number(cells, "longitude", 180)
    if latitude is None or longitude is None or latitude == longitude == 0:
        return None
    if cells["panorama"].lower() not in YES_OR_NO:
        raise ValueError(f"panorama must be yes, no or empty, not {cells['panorama']!r}.")
    file = str(locate(folder, cells["file"]).resolve())
    heading = _number(cells, "heading", 360)
    return Photo(
        PHOTOS,
        file,
        longitude,
        latitude,
        heading=None if heading is None else heading % 360,
        captured=_date(cells["captured"]),
        credit=cells["credit"] or None,
        licence=cells["licence"] or None,
        file=file,
        sequence=str(Path(file).parent),
        taken=_seconds(cells["captured"]),
        panorama=YES_OR_NO[cells["panorama"].lower()],
    )


def _text(cell: Any) -> str:
    return "" if pd.isna(cell) else str(cell).strip()


def _number(cells: Cells, name: str, limit: float) -> float | None:
    if not cells[name]:
        return None
    try:
        value = float(cells[name].replace(",", "."))
    except ValueError:
        value = math.nan
    if not abs(value) <= limit:
        raise ValueError(f"the {name} must be decimal degrees from -{limit} to {limit}, not {cells[name]!r}.")
    return value


def _date(cell: str) -> str | None:
    """Only year-first dates are read: 01/02/2024 is two different days."""
    if not cell:
        return None
    if match := re.match(r"(\d{4})(?:[-/:.](0?[1-9]|1[0-2])(?:[-/:.](0?[1-9]|[12]\d|3[01]))?)?(?:$|[T ])", cell):
        return "-".join(part.zfill(2) for part in match.groups() if part)
    raise ValueError(f"write the date {cell!r} with its year first, then month and day, as in 2024-02-01.")


def _seconds(cell: str) -> float | None:
    """Of a date with its time of day."""
    try:
        taken = datetime.fromisoformat(f"{_date(cell)}T{re.split('[T ]', cell, maxsplit=1)[1]}")
    except (IndexError, ValueError):
        return None
    return taken.replace(tzinfo=taken.tzinfo or UTC).timestamp()
