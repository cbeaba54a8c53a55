"""Attaching the agency's own layers to an audit: crashes, schools, markets, traffic counts, districts."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import shapely

from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.geo.layers import attribute_rows, read_layer
from egarsa.io.cells import POSITION, UNKNOWN, parse_number, parse_position, refuse_doubtful_numbers
from egarsa.io.spreadsheets import SHEETS, read_sheet
from egarsa.options import DEFAULT_WITHIN_M
from egarsa.results.derived.context import refresh_context
from egarsa.results.derived.refresh import refresh_ranking
from egarsa.results.opening import writing
from egarsa.results.store.attributes import sql_type_of
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import ContextFeatureRow, ContextRow, SegmentRow, StretchRow, columns

# Under these names, it is plain what the numbers on points mean.
ADDED = re.compile(r"(n_)?(crashes|accidents|killed|deaths|fatalities|injured|injuries|casualties)(_?\d+)?")
ALONG = re.compile(r"(aadt|adt|traffic|vehicles|speed)(_?\d+)?")


@dataclass(frozen=True)
class Attached:
    """How a layer met the roads."""

    name: str
    features: int
    # The segments that got a value, or a count above 0.
    segments: int
    # The points that were counted, or the sum of their numbers, and the same of those too far from every road.
    # These are None for other layers.
    counted: float | None
    uncounted: float | None

    def __str__(self) -> str:
        text = f"{self.name}: {self.features:,} feature(s) give a value to {self.segments:,} segment(s)."
        if self.counted is not None:
            text += f" They add up to {self.counted:,.10g}."
        if self.uncounted:
            text += f" Another {self.uncounted:,.10g} lie too far from every road, and are not counted."
        return text


def context(
    results: str | Path,
    source: str | Path,
    name: str,
    within_m: float = DEFAULT_WITHIN_M,
    *,
    field: str | None = None,
    points: Literal["add", "along"] | None = None,
    layer: str | None = None,
    feedback: Feedback | None = None,
) -> Attached:
    """Gives the segments and sites a column from another layer. The file keeps the layer, so it survives reruns.

    Args:
        results: The GeoPackage that an audit wrote.
        source: A file with points, lines or polygons, or a table with latitude and longitude.
        name: The new column's name. A context of that name is replaced.
        within_m: The most metres from a feature to the road.
        field: The field whose value a segment takes. The default is the one called `name`. If there is none, the
            features are counted.
        points: What the numbers on points mean. With "add" they are added up on the nearest segment, as crashes are.
            With "along" each holds along its road, as traffic does. The default follows from names such as those.
        layer: The layer, if the file has several.
        feedback: Receives messages.
    """
    feedback = feedback or Feedback()
    if not re.fullmatch(r"[^\W\d]\w{0,39}", name):
        raise InputError(f"A context's name is one word of letters, digits and _, such as crashes, and not {name!r}.")
    if not 0 <= within_m <= 100_000:
        raise InputError(f"The distance is in metres, from 0 to 100,000, not {within_m:g}.")
    geometries, field, values = _read(Path(source), layer, field, name, feedback)
    are_points = not any(shapely.get_dimensions(shape) for shape in geometries if shape)
    is_count, is_rate = (any(kind.fullmatch(own.lower()) for own in (name, field or "")) for kind in (ADDED, ALONG))
    # One word among a table's numbers makes QGIS hold the whole column as text. A code such as 007 stays text.
    if all(isinstance(value, str | None) for value in values):
        cells = [(value or "").strip() for value in values]
        if is_count or is_rate or points == "add" or (are_points and not _are_codes(cells)):
            values = _values(Path(source), cells)
    given = [
        (shape, value)
        for shape, value in zip(geometries, values, strict=True)
        if shape and (value is not None or not field)
    ]
    if len(given) < len(values):
        feedback.warning(f"Skipped {len(values) - len(given):,} feature(s) that have no place or no value.")
    if not given:
        raise InputError(f"No feature of {source} has both a place and a value.")
    sql_type = sql_type_of(value for _, value in given) if field else "INTEGER"
    shapes = [shape for shape, _ in given]
    if are_points and sql_type == "TEXT" and is_count and not points:
        word = next((value for _, value in given if _number_or_none(str(value)) is None), "")
        raise InputError(f"The field {field} holds {word!r:.40}, which cannot be added up. Give a field of numbers.")
    is_summed = _is_summed(field, points, is_count, is_rate, are_points and sql_type in ("INTEGER", "REAL"))
    row = ContextRow(0, name, within_m, field, sql_type, is_summed or (are_points and not field))
    with writing(Path(results), feedback) as file, file.transaction():
        row.name = _free_column(file, name)
        file.delete(ContextRow, name=row.name)
        file.delete(ContextFeatureRow, name=row.name)
        file.add(row)
        stored = zip(shapely.to_wkb(shapes), given, strict=True)
        file.add_all(
            [ContextFeatureRow(0, row.name, wkb, json.dumps(value, default=str)) for wkb, (_, value) in stored]
        )
        found: list[Any] = refresh_context(file, row)
        if not (reached := sum(value is not None and bool(value or (field and not is_summed)) for value in found)):
            raise InputError(
                f"Nothing in {source} lies within {within_m:g} m of the roads. Check its CRS, or raise --within."
            )
        refresh_ranking(file)
    if not row.is_point_count:
        return Attached(row.name, len(given), reached, None, None)
    total = sum(value for _, value in given) if field else len(given)
    return Attached(row.name, len(given), reached, sum(found), round(total - sum(found), 6))


def _is_summed(
    field: str | None, points: str | None, is_count: bool, is_rate: bool, are_numbers_on_points: bool
) -> bool:
    """A count that is taken for a rate would spread along its whole road, so an unknown name is not guessed."""
    if points not in (None, "add", "along"):
        raise InputError(f"--points is add or along, not {points!r}.")
    if not (field and are_numbers_on_points):
        if points == "add" and field:
            raise InputError(f"--points add needs a layer of points, with numbers in {field}.")
        return False
    if points:
        return points == "add"
    if is_count == is_rate:
        raise InputError(
            f"It is not clear what the points' numbers in {field} mean, so give --points. With add, they are added up "
            "on the nearest segment, as crashes are. With along, each holds along its road, as traffic does."
        )
    return is_count


def _read(
    path: Path, layer: str | None, field: str | None, name: str, feedback: Feedback
) -> tuple[Any, str | None, list[Any]]:
    """Returns the geometries in WGS 84, the field that gives the values, and those values."""
    if path.suffix.lower() in SHEETS:
        wanted = POSITION | {"value": ((field or name).lower(),)}
        rows = read_sheet(path, wanted, ["latitude", "longitude", *(["value"] if field else [])], feedback)
        cells = [row["value"] for row in rows.values()]
        return (
            [_point(path, *row) for row in rows.items()],
            (field or name) if any(cells) else None,
            [cell or None for cell in cells],
        )
    features = read_layer(path, layer)[0]
    records = attribute_rows(features)
    found = next((column for column in records[0] if column.lower() == (field or name).lower()), None)
    if field and not found:
        raise InputError(f"{path} has no field {field}. Its fields are: {', '.join(records[0]) or 'none'}.")
    return features.geometry.array, found, [record.get(found) for record in records]


def _are_codes(cells: list[str]) -> bool:
    """Codes have one width. They are padded with zeros, or have more digits than a number keeps."""
    given = set(filter(None, cells))
    return len(set(map(len, given))) == 1 and any(re.fullmatch(r"0\d+|\d{16,}", cell) for cell in given)


def _values(path: Path, cells: list[str]) -> list[Any]:
    """Among numbers, a word such as "none" is a missing value. Among words, it is a value like the others."""
    numbers = list(map(_number_or_none, cells))
    if numbers.count(None) != sum(cell.lower() in UNKNOWN for cell in cells):
        return [cell or None for cell in cells]
    try:
        refuse_doubtful_numbers(cells)
    except ValueError as fault:
        raise InputError(f"In {path}, {fault}.") from None
    return numbers


def _point(path: Path, number: int, cells: dict[str, str]) -> shapely.Point | None:
    try:
        return shapely.Point(position) if (position := parse_position(cells)) else None
    except ValueError as fault:
        raise InputError(f"{path}, row {number}: {fault}.") from None


def _free_column(file: ResultsFile, name: str) -> str:
    for existing in file.column(ContextRow, "name"):
        if existing.lower() == name.lower():
            return existing
    taken = ["fid", "geom", *columns(SegmentRow), *columns(StretchRow)]
    taken += [*file.other_columns(SegmentRow), *file.other_columns(StretchRow)]
    if name.lower() in map(str.lower, taken):
        raise InputError(f"The audit already has a field {name}. Choose another name.")
    return name


def _number_or_none(text: str) -> float | None:
    try:
        return parse_number(text)
    except ValueError:
        return None
