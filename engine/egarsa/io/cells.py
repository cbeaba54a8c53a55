"""Numbers, places and dates as people write them in a table."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date

UNKNOWN = ("", "n/a", "na", "#n/a", "nan", "none", "null", "-", "unknown")
# The headers of a position, with the preferred first. They include exiftool's.
POSITION = {
    "latitude": ("latitude", "lat", "gpslatitude", "gps_latitude", "y"),
    "longitude": ("longitude", "lon", "lng", "long", "gpslongitude", "gps_longitude", "x"),
    "latitude_side": ("gpslatituderef",),
    "longitude_side": ("gpslongituderef",),
}
# This is 23.5, 23.5° N, or 23 deg 30' 0.00" N.
ANGLE = re.compile(r"([-+]?[\d.]+(?:e[-+]\d+)?)\s*(?:°|deg)?\s*(?:([\d.]+)\s*['′]\s*(?:([\d.]+)\s*[\"″])?)?\s*[nsew]?")
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
# In half of the world, this is a number of thousands.
DOUBTFUL = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def refuse_doubtful_numbers(cells: Sequence[str]) -> None:
    """Raises ValueError for a number such as 1.200, unless another in its column shows that the point is decimal."""
    doubtful = [cell for cell in cells if DOUBTFUL.fullmatch(cell)]
    if doubtful and sum(bool(re.fullmatch(r"-?[\d,]*\.\d+", cell)) for cell in cells) == len(doubtful):
        text = doubtful[0]
        raise ValueError(f"{text} could mean two amounts; write {text.replace('.', '')} or {text}0")


def parse_number(text: str) -> float:
    """Reads 1200.5, 1,200.50, 1.200,50, 1 200 and 12,00,000. Raises ValueError for other text.

    A comma before exactly three digits groups thousands, and so does a mark that comes more than once.
    """
    digits = re.sub(r"[\s']", "", text)
    if re.fullmatch(r"-?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?", digits):
        digits = digits.replace(",", "")
    elif re.fullmatch(r"-?[1-9]\d{0,2}((\.\d{3}){2,}|(\.\d{3})+,\d+)", digits):
        digits = digits.replace(".", "")
    with suppress(ValueError):
        if math.isfinite(number := float(digits.replace(",", "."))):
            return number
    raise ValueError(f"{text!r} is not a number")


def parse_degrees(cell: str, name: str, limit: float) -> float | None:
    """Returns None for a cell that says it is unknown. Raises ValueError with the cause.

    A letter after the number, as in 200° S, does not change its sign.
    """
    if (text := cell.lower()) in UNKNOWN:
        return None
    value = math.nan
    if parts := ANGLE.fullmatch(text.replace(",", ".")):
        with suppress(ValueError):
            value = abs(float(parts[1])) + float(parts[2] or 0) / 60 + float(parts[3] or 0) / 3600
        value *= -1 if parts[1].startswith("-") else 1
    if not abs(value) <= limit:
        raise ValueError(f"the {name} must be decimal degrees from -{limit} to {limit}, not {cell!r}")
    return value


def parse_position(cells: Mapping[str, str]) -> tuple[float, float] | None:
    """Returns a row's longitude and latitude, or None if it has none. A receiver with no fix writes 0 for both."""
    latitude, longitude = _coordinate(cells, "latitude", 90), _coordinate(cells, "longitude", 180)
    return None if latitude is None or longitude is None or latitude == longitude == 0 else (longitude, latitude)


def _coordinate(cells: Mapping[str, str], name: str, limit: float) -> float | None:
    """The hemisphere's letter follows the number, or has a column of its own."""
    degrees, text = parse_degrees(cells[name], name, limit), cells[name].lower()
    side = text[-1] if text.endswith(("n", "s", "e", "w")) else cells.get(f"{name}_side", "")[:1].lower()
    return -abs(degrees) if degrees and side in ("s", "w") else degrees


def parse_dates(cells: Sequence[str]) -> list[str | None]:
    """Reads a column of dates as 2024-02-01, or as much of that as is given. Raises ValueError with the cause.

    Whether the day or the month comes first follows from the whole column.
    """
    cells = [re.sub(r"^(\d\d?)[ -]([A-Za-z]{3})[a-z]*[ -](\d{4})", _year_first, cell) for cell in cells]
    year_last = [re.match(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?:$|[T ,])", cell) for cell in cells]
    pairs = [(int(match[1]), int(match[2]), match[0]) for match in year_last if match]
    day_first, month_first = any(one > 12 for one, _, _ in pairs), any(other > 12 for _, other, _ in pairs)
    if day_first == month_first and (doubtful := [text for one, other, text in pairs if one != other]):
        raise ValueError(
            f"it is not clear whether {doubtful[0].strip()} has the day or the month first; "
            "write the year first, as in 2024-02-01"
        )
    dates: list[str | None] = []
    parts: tuple[str, ...]
    for cell, match in zip(cells, year_last, strict=True):
        if match:
            parts = (match[3], match[2], match[1]) if day_first else (match[3], match[1], match[2])
        else:
            match = re.match(r"(\d{4})(?:[-/:.](\d\d?)(?:[-/:.](\d\d?))?)?(?:$|[T ])", cell)
            parts = match.group(1, 2, 3) if match else ("", "", "")
        try:
            dates.append(
                date(*(int(part or 1) for part in parts)).isoformat()[: 1 + 3 * sum(map(bool, parts))]
                if match
                else None
            )
        except ValueError:
            match = None
        if cell and not match:
            raise ValueError(f"{cell!r} is not a date such as 2024-02-01")
    return dates


def _year_first(named: re.Match[str]) -> str:
    """Turns 14 Mar 2026 round."""
    months = MONTHS.split()
    return f"{named[3]}-{months.index(named[2].lower()) + 1}-{named[1]}" if named[2].lower() in months else named[0]
