"""A table that places photos: a CSV file, or a point layer."""

import csv
import math
import re
from pathlib import Path
from typing import Any

import geopandas
import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from egarsa.coordinates import to_wgs84
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.imagery.photo_folder import SOURCE
from egarsa.survey import Photo

# Each column's names in lower case, the preferred first. They include those of QGIS's "Import geotagged photos".
COLUMNS = {
    "file": ("file", "photo", "path", "image", "filename"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng", "long"),
    "heading": ("heading", "direction", "bearing", "azimuth"),
    "captured": ("captured", "timestamp", "date"),
    "credit": ("credit",),
    "panorama": ("panorama",),
}
YES_OR_NO = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False, "": None}


def read_table(path: Path, folder: Path | None, feedback: Feedback) -> list[Photo]:
    """Relative file names start at `folder`, or else beside the table."""
    table = _read_csv(path) if path.suffix.lower() in (".csv", ".tsv", ".txt") else _read_points(path)
    present = {str(name).strip().lower(): name for name in table.columns}
    columns = {key: next((present[n] for n in names if n in present), None) for key, names in COLUMNS.items()}
    if absent := [key for key in ("file", "latitude", "longitude") if columns[key] is None]:
        raise InputError(
            f"{path} has no {' or '.join(absent)} column. Its header reads: {', '.join(map(str, table.columns))}."
        )

    photos, skipped = [], []
    for number, row in table.iterrows():
        cells = {key: _text(row[column]) if column else "" for key, column in columns.items()}
        if not any(cells.values()):
            continue
        try:
            photo = _photo(cells, folder or path.parent)
        except ValueError as error:
            raise InputError(f"{path}, row {number}: {error}") from error
        if photo and Path(photo.image_id).is_file():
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


def _read_csv(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_csv(
            path,
            sep=None,
            engine="python",
            dtype=str,
            encoding="utf-8-sig",
            keep_default_na=False,
            skip_blank_lines=False,
        )
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table with its header on the first line: {error}") from error
    if not isinstance(table.index, pd.RangeIndex):
        raise InputError(f"{path} has rows with more cells than its first line, which must be the header.")
    # Rows are numbered as a spreadsheet shows them.
    return table.set_axis(table.index + 2)


def _read_points(path: Path) -> pd.DataFrame:
    try:
        layers = pyogrio.list_layers(path)
        points = [name for name, kind in layers if kind and (kind.startswith("Point") or kind == "Unknown")]
        if len(points) != 1:
            raise InputError(f"{path} must hold one point layer, and holds {len(points)}.")
        features = pyogrio.read_dataframe(path, layer=points[0], fid_as_index=True, datetime_as_string=True)
    except (DataSourceError, DataLayerError) as error:
        raise InputError(f"{path} is not a photo folder, a CSV table or a point layer.") from error
    if not (features.geom_type.dropna() == "Point").all() or features.empty:
        raise InputError(f"{path} must hold single points, one for each photo.")
    placed: geopandas.GeoSeries = to_wgs84(features, None, str(path)).geometry
    # Last, so that the geometry wins over any attributes of these names.
    return features.drop(columns=["latitude", "longitude"], errors="ignore").assign(
        latitude=placed.y, longitude=placed.x
    )


def _photo(cells: dict[str, str], folder: Path) -> Photo | None:
    latitude, longitude = _number(cells, "latitude", 90), _number(cells, "longitude", 180)
    if latitude is None or longitude is None or latitude == longitude == 0:
        return None
    if cells["panorama"].lower() not in YES_OR_NO:
        raise ValueError(f"panorama must be yes, no or empty, not {cells['panorama']!r}.")
    file = str((folder / cells["file"].replace("\\", "/")).resolve())
    heading = _number(cells, "heading", 360)
    return Photo(
        SOURCE,
        file,
        longitude,
        latitude,
        heading=None if heading is None else heading % 360,
        captured=_date(cells["captured"]),
        credit=cells["credit"] or None,
        file=file,
        panorama=YES_OR_NO[cells["panorama"].lower()],
    )


def _text(cell: Any) -> str:
    return "" if pd.isna(cell) else str(cell).strip()


def _number(cells: dict[str, str], name: str, limit: float) -> float | None:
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
    if match := re.match(r"(\d{4})(?:[-/:.](\d\d?)(?:[-/:.](\d\d?))?)?(?:$|[T ])", cell):
        return "-".join(part.zfill(2) for part in match.groups() if part)
    raise ValueError(f"write the date {cell!r} with its year first, as in 2024-02-01.")
