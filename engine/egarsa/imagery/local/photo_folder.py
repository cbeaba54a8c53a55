"""A folder of photos that carry their own positions."""

import math
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image
from PIL.ExifTags import GPS

from egarsa.domain import Photo
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.imagery.panorama import gpano
from egarsa.imagery.registry import PHOTOS
from egarsa.io.images import UNREADABLE

SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".heic", ".heif"}
VOID = "The camera marked its position as not valid."


def read_folder(folder: Path, feedback: Feedback, may_be_empty: bool = False) -> list[Photo]:
    files = sorted(path for path in folder.rglob("*") if not path.name.startswith("."))
    images = [path for path in files if path.suffix.lower() in SUFFIXES]
    photos, skipped = [], []
    for done, path in enumerate(images, 1):
        feedback.stop_if_cancelled()
        feedback.progress("Reading photos", done, len(images))
        if photo := _read_photo(path):
            photos.append(photo)
        else:
            skipped.append(path.name)
    if not photos and not may_be_empty:
        raise InputError(
            f"None of the {len(images)} image(s) in {folder} has a GPS position. "
            "Give a table with file, latitude and longitude columns instead."
        )
    if skipped:
        feedback.warning(
            f"Skipped {len(skipped)} photo(s) that are damaged, too large or have no position, such as {skipped[0]}."
        )
    return photos


def _read_photo(path: Path) -> Photo | None:
    try:
        with Image.open(path) as image:
            exif = image.getexif()
            gps, details = exif.get_ifd(ExifTags.IFD.GPSInfo), exif.get_ifd(ExifTags.IFD.Exif)
            pose = gpano(image).get("PoseHeadingDegrees")
            xmp = (image.info.get("xmp") or b"").decode(errors="replace")
        if GPS.GPSLatitude in gps:
            latitude = _degrees(gps[GPS.GPSLatitude], gps[GPS.GPSLatitudeRef])
            longitude = _degrees(gps[GPS.GPSLongitude], gps[GPS.GPSLongitudeRef])
        else:
            latitude, longitude = _xmp_degrees(xmp, "Latitude"), _xmp_degrees(xmp, "Longitude")
    except (*UNREADABLE, KeyError, TypeError, ValueError, ZeroDivisionError):
        return None
    # A camera writes 0/0 until it has a fix.
    if not (abs(latitude) <= 90 and abs(longitude) <= 180) or latitude == longitude == 0:
        return None
    heading = _heading(gps.get(GPS.GPSImgDirection) if pose is None else pose)
    course = _heading(gps.get(GPS.GPSTrack))
    return Photo(
        PHOTOS,
        str(path),
        longitude,
        latitude,
        heading=course if heading is None else heading,
        from_track=heading is None and course is not None,
        course=course,
        fault=VOID if str(gps.get(GPS.GPSStatus)).startswith("V") else None,
        sequence=f"{path.parent} {exif.get(ExifTags.Base.Model)}",
        taken=_seconds(details),
        captured=_date(details.get(ExifTags.Base.DateTimeOriginal)) or _date(gps.get(GPS.GPSDateStamp)),
        credit=str(exif.get(ExifTags.Base.Copyright) or exif.get(ExifTags.Base.Artist) or "").strip("\0 ") or None,
        file=str(path.resolve()),
    )


def _degrees(parts: Any, hemisphere: str) -> float:
    degrees, minutes, seconds = (*map(float, parts), 0, 0)[:3]
    # Some cameras write decimal minutes, and 0/0 for the seconds.
    seconds = 0 if math.isnan(seconds) else seconds
    return (degrees + minutes / 60 + seconds / 3600) * (-1 if str(hemisphere).upper()[:1] in ("S", "W") else 1)


def _xmp_degrees(xmp: str, name: str) -> float:
    """XMP writes a position as 24,23.9989N."""
    if not (found := re.search(rf"exif:GPS{name}\s*(?:=\s*[\"']|>)\s*([\d.,]+)([NSEW])", xmp)):
        raise KeyError(name)
    return _degrees(found[1].split(","), found[2])


def _heading(value: Any) -> float | None:
    try:
        # Some phones write -1 for unknown.
        return float(value) % 360 if math.isfinite(value := float(value)) and value != -1 else None
    except (TypeError, ValueError, ZeroDivisionError):
        return None


def _date(value: Any) -> str | None:
    try:
        return datetime.strptime(str(value)[:10], "%Y:%m:%d").date().isoformat()
    except ValueError:
        return None


def _seconds(details: dict[int, Any]) -> float | None:
    """On the camera's own clock, whatever its zone: only the order and the gaps matter."""
    try:
        taken = datetime.strptime(str(details[ExifTags.Base.DateTimeOriginal])[:19], "%Y:%m:%d %H:%M:%S")
    except (KeyError, ValueError):
        return None
    fraction = str(details.get(ExifTags.Base.SubsecTimeOriginal, "")).strip("\0 ")
    return taken.replace(tzinfo=UTC).timestamp() + (float(f"0.{fraction}") if fraction.isdecimal() else 0)
