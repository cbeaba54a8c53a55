"""Telling a 360° photo from a flat one, and cutting a view out of it."""

import math
import re
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps

from egarsa.imagery.quality import refuse_unstitched
from egarsa.io.images import capped, open_upright

FIELD_OF_VIEW = 90
ASPECT = 3 / 4


def gpano(image: Image.Image) -> dict[str, str]:
    """The Photo Sphere tags, which XMP holds as attributes or as elements."""
    xmp = (image.info.get("xmp") or b"").decode(errors="replace")
    return {name: value.strip() for name, value in re.findall(r"GPano:(\w+)\s*(?:=\s*[\"']|>)([^\"'<]+)", xmp)[::-1]}


def is_panorama(image: Image.Image) -> bool:
    """By its tags; or, as sharing strips those, by being 2:1 with left and right edges that meet.

    The shape alone would not do: some phones take flat photos at 2:1.
    """
    if projection := gpano(image).get("ProjectionType"):
        return projection == "equirectangular"
    if abs(image.width - 2 * image.height) > 2:
        return False
    image.draft("RGB", (512, 256))
    pixels = np.asarray(image.convert("RGB").resize((512, 64), Image.Resampling.BOX), dtype=float)
    # The steps between the last three columns and the first three; the middle one crosses the seam.
    steps = np.abs(np.diff(pixels[:, [-3, -2, -1, 0, 1, 2]], axis=1)).mean(axis=(0, 2))
    # On real photos this ratio was at most 1.2 for panoramas, and at least 3 for flat ones.
    return bool(steps[2] / (1 + steps[[0, 1, 3, 4]].mean()) < 2)


def open_view(file: Path | BinaryIO, yaw: int | None, size: int) -> Image.Image:
    """A flat photo upright, or the view of a panorama, at most `size` pixels a side."""
    if yaw is None:
        image = open_upright(file, size)
        refuse_unstitched(image)
        return capped(image, size)
    return cut_view(open_upright(file, 2 * size), (yaw + 180) % 360 - 180, size)


def cut_view(panorama: Image.Image, yaw: float, size: int) -> Image.Image:
    """A level, flat view `yaw` degrees clockwise of the centre, at most `size` pixels wide."""
    # Imported here, since it takes longer than showing a flat photo does.
    import py360convert

    refuse_unstitched(panorama)
    sphere, (across, up, roll) = _whole_sphere(panorama), _levelled(gpano(panorama), yaw)
    # The width at which the view's centre keeps the panorama's own detail.
    width = min(size, round(sphere.width / math.pi * math.tan(math.radians(FIELD_OF_VIEW / 2))))
    upright_view = 2 * math.degrees(math.atan(ASPECT * math.tan(math.radians(FIELD_OF_VIEW / 2))))
    shape = (round(width * ASPECT), width)
    return Image.fromarray(py360convert.e2p(np.asarray(sphere), (FIELD_OF_VIEW, upright_view), across, up, shape, roll))


def _levelled(tags: dict[str, str], yaw: float) -> tuple[float, float, float]:
    """Returns where a level view lies in a tilted panorama: its turn, its rise and its roll, in degrees."""
    texts = (tags.get(f"Pose{name}Degrees", "") for name in ("Pitch", "Roll"))
    pitch, roll = (float(text) if re.fullmatch(r"[-+]?\d+(\.\d*)?", text) else 0 for text in texts)
    if not (pitch or roll):
        return yaw, 0, 0
    from scipy.spatial.transform import Rotation

    # The Photo Sphere axes are right, ahead and up.
    view = Rotation.from_euler("XY", [pitch, roll], degrees=True).inv() * Rotation.from_euler("Z", -yaw, degrees=True)
    left, rise, tilt = view.as_euler("ZXY", degrees=True)
    return -left, rise, tilt


def _whole_sphere(panorama: Image.Image) -> Image.Image:
    """A panorama that was cropped, put back in its place on a black sphere."""
    tags = gpano(panorama)
    names = ("CroppedAreaImageWidth", "FullPanoWidth", "CroppedAreaLeft", "CroppedAreaTop")
    if not all(tags.get(f"{name}Pixels", "").isdigit() for name in names):
        if panorama.width <= 2 * panorama.height + 2:
            return panorama
        # With no tags to say otherwise, the horizon is in the middle.
        return ImageOps.pad(panorama, (panorama.width, panorama.width // 2))
    width, full, left, top = (int(tags[f"{name}Pixels"]) for name in names)
    if not 0 < width <= full <= 8 * width:
        return panorama
    scale = panorama.width / width
    sphere = Image.new("RGB", (round(full * scale), round(full * scale / 2)))
    sphere.paste(panorama, (round(left * scale), round(top * scale)))
    return sphere
