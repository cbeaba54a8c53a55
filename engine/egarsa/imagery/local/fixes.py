"""Reading a receiver's fixes: from a GPX, NMEA or FIT file, or from inside a video."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import fitdecode
import gpxpy
import pynmea2
from gpxpy.gpx import GPXException

from egarsa.errors import InputError

# These are the seconds, the longitude and the latitude.
Fix = tuple[float, float, float]
TRACKS = (".gpx", ".nmea", ".nma", ".fit")
DEGREES_A_SEMICIRCLE = 180 / 2**31


def read_fixes(path: Path) -> list[Fix]:
    """A fix that the receiver marked as not valid lies at 0/0. Times are seconds since 1970 in UTC."""
    read = {".nmea": _nmea, ".nma": _nmea, ".log": _nmea, ".fit": _fit}.get(path.suffix.lower(), _gpx)
    try:
        return [(time.replace(tzinfo=time.tzinfo or UTC).timestamp(), x, y) for time, x, y in read(path)]
    except (OSError, UnicodeDecodeError, GPXException, fitdecode.FitError) as error:
        raise InputError(
            f"{path} cannot be read as a GPX track in UTF-8, an NMEA log or a FIT file: {error}"
        ) from error


def embedded_fixes(video: Path) -> tuple[list[Fix], float | None]:
    """Returns the fixes of a GoPro, CAMM or BlackVue file by the video's own seconds, and when it began, if known."""
    from mapillary_tools.exceptions import MapillaryDescriptionError
    from mapillary_tools.geotag.video_extractors.native import NativeVideoExtractor
    from mapillary_tools.mp4.simple_mp4_parser import ParsingError

    try:
        found = NativeVideoExtractor(video).extract()
    except (MapillaryDescriptionError, ParsingError):
        return [], None
    points, late_s = found.points, _seconds_without_a_fix(video) if found.filetype.name == "BLACKVUE" else 0
    began = next((epoch - point.time - late_s for point in points if (epoch := point.get_gps_epoch_time())), None)
    # A CAMM file marks a point with no fix by the type 0.
    return [(p.time + late_s, p.lon, p.lat) for p in points if getattr(p, "gps_fix_type", 3)], began


def _seconds_without_a_fix(video: Path) -> float:
    """Mapillary's reader counts a BlackVue file's seconds from its first fix, which can come long after its start."""
    from mapillary_tools.mp4.simple_mp4_parser import parse_mp4_data_first

    with video.open("rb") as file:
        log = parse_mp4_data_first(file, [b"free", b"gps "])
    first = re.search(rb"\[(\d+)\]\s*\$", log)
    fixed = re.search(rb"\[(\d+)\]\s*\$..(?:RMC,[^,]*,A|GGA,(?:[^,]*,){5}[1-9])", log)
    return (int(fixed[1]) - int(first[1])) / 1000 if first and fixed else 0


def _gpx(path: Path) -> Iterator[tuple[datetime, float, float]]:
    for point in gpxpy.parse(path.read_text("utf-8-sig")).walk(only_points=True):
        if point.time:
            yield (
                (point.time, 0, 0) if point.type_of_gpx_fix == "none" else (point.time, point.longitude, point.latitude)
            )


def _nmea(path: Path) -> Iterator[tuple[datetime, float, float]]:
    for line in path.read_text("latin-1").splitlines():
        # A logger that loses power leaves broken lines, which their checksum shows.
        with suppress(ValueError, TypeError, AttributeError):
            sentence = pynmea2.parse(line[line.index("$") :])
            if sentence.sentence_type == "RMC":
                time = sentence.datetime
                yield (time, sentence.longitude, sentence.latitude) if sentence.is_valid else (time, 0, 0)


def _fit(path: Path) -> Iterator[tuple[datetime, float, float]]:
    with fitdecode.FitReader(path) as reader:
        for frame in reader:
            if isinstance(frame, fitdecode.FitDataMessage) and frame.name == "record":
                time, x, y = (
                    frame.get_value(name, fallback=None) for name in ("timestamp", "position_long", "position_lat")
                )
                if isinstance(time, datetime):
                    has_fix = x is not None and y is not None
                    yield (time, x * DEGREES_A_SEMICIRCLE, y * DEGREES_A_SEMICIRCLE) if has_fix else (time, 0, 0)
