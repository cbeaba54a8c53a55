"""Opening and sizing images, the same way for audits, training and prediction."""

import io
import warnings
from pathlib import Path
from typing import BinaryIO

from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

# What Pillow raises for a file that is missing, damaged, not an image or absurdly large.
UNREADABLE = (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError)
# Above a 200-megapixel phone's. Pillow refuses an image of twice its own limit, and warns past that limit.
MAX_PIXELS = 250_000_000
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
register_heif_opener()


def open_upright(file: Path | BinaryIO, at_least: int | None = None) -> Image.Image:
    """An RGB image, turned as its EXIF says.

    With `at_least`, a large JPEG is decoded at a fraction of its size that keeps so many pixels a side.
    """
    with Image.open(file) as image:
        if at_least:
            image.draft("RGB", (at_least, at_least))
        ImageOps.exif_transpose(image, in_place=True)
        return image if image.mode == "RGB" else image.convert("RGB")


def capped(image: Image.Image, size: int) -> Image.Image:
    """The image with its longer side at most `size` pixels. It is never enlarged."""
    if max(image.size) <= size:
        return image
    smaller = image.copy()
    smaller.thumbnail((size, size), Image.Resampling.LANCZOS)
    return smaller


def as_jpeg(image: Image.Image, size: int, quality: int) -> bytes:
    content = io.BytesIO()
    capped(image, size).save(content, "JPEG", quality=quality)
    return content.getvalue()
