"""A table that places photos: a CSV or XLSX file, or a point layer."""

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
from egarsa.io.cells import POSITION, parse_dates, parse_degrees, parse_position
from egarsa.io.paths import locate
from egarsa.io.spreadsheets import SHEETS, YES_OR_NO, Cells, find_columns, missing_columns, read_sheet

# Each column's names in lower case, the preferred first. They include those of QGIS's "Import geotagged photos".
COLUMNS = {
    "file": ("file", "photo", "path", "image", "filename", "file_name", "sourcefile"),
    **POSITION,
    "heading": ("heading", "direction", "bearing", "azimuth", "gpsimgdirection", "compass"),
    "captured": ("captured", "timestamp", "date", "date_taken", "datetime", "datetimeoriginal"),
    "credit": ("credit", "author"),
    "licence": ("licence", "license"),
    "panorama": ("panorama",),
}
COMPASS = "n nne ne ene e ese se sse s ssw sw wsw w wnw nw nnw"
REQUIRED = ("file", "latitude", "longitude")


def read_table(path: Path, folder: Path | None, feedback: Feedback) -> list[Photo]:
    """Relative file names start at `folder`, or else beside the table."""
    is_sheet = path.suffix.lower() in (*SHEETS, ".txt")
    photos, skipped = [], []
    rows = read_sheet(path, COLUMNS, REQUIRED, feedback) if is_sheet else _read_points(path)
    try:
        dates = parse_dates([cells["captured"] for cells in rows.values()])
    except ValueError as error:
        raise InputError(f"In the dates of {path}, {error}.") from error
    for (number, cells), date in zip(rows.items(), dates, strict=True):
        try:
            photo = _photo(cells, date, folder or path.parent)
        except ValueError as error:
            raise InputError(f"{path}, row {number}: {error}.") from error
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


def _photo(cells: Cells, date: str | None, folder: Path) -> Photo | None:
    if not (position := parse_position(cells)):
        return None
    if cells["panorama"].lower() not in YES_OR_NO:
        raise ValueError(f"panorama must be yes, no or empty, not {cells['panorama']!r}")
    file = str(locate(folder, cells["file"]).resolve())
    return Photo(
        PHOTOS,
        file,
        *position,
        heading=_heading(cells),
        captured=date,
        credit=cells["credit"] or None,
        licence=cells["licence"] or None,
        file=file,
        sequence=str(Path(file).parent),
        taken=_seconds(cells["captured"], date),
        panorama=YES_OR_NO[cells["panorama"].lower()],
    )


def _text(cell: Any) -> str:
    return "" if pd.isna(cell) else str(cell).strip()


def _heading(cells: Cells) -> float | None:
    if (text := cells["heading"].lower()) in COMPASS.split():
        return 22.5 * COMPASS.split().index(text)
    # Apps write -1 for unknown.
    degrees = parse_degrees(cells["heading"], "heading", 360)
    return None if degrees is None or degrees == -1 else degrees % 360


def _seconds(cell: str, date: str | None) -> float | None:
    """Returns the seconds of a date that has a time of day."""
    if not (clock := re.search(r"[T ](\d\d?)(:\d\d\S*)\s*([AP]M)?", cell, re.IGNORECASE)):
        return None
    hour = int(clock[1]) % 12 + 12 * (clock[3].upper() == "PM") if clock[3] else int(clock[1])
    try:
        taken = datetime.fromisoformat(f"{date}T{hour:02}{clock[2]}")
    except ValueError:
        return None
    return taken.replace(tzinfo=taken.tzinfo or UTC).timestamp()
