"""Images that show no road. A model would audit them all the same."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from egarsa.domain import Status
from egarsa.imagery.source import NoFrame
from egarsa.io.images import MAX_PIXELS, UNREADABLE, capped

# Grey levels, of 255.
BLACK, WHITE = 30, 245
SAME = 4
SHARPNESS_PIXELS = 400


def _greys(image: Image.Image) -> NDArray[np.int16]:
    return np.asarray(image.resize((64, 64), Image.Resampling.NEAREST).convert("L"), dtype=np.int16)


def is_blank(image: Image.Image) -> bool:
    return _is_even(_greys(image))


def _is_even(greys: NDArray[np.int16]) -> bool:
    return bool(np.mean(np.abs(greys - np.median(greys)) <= SAME) > 0.95)


def sharpness(image: Image.Image) -> float:
    """Returns the share of an image's contrast that lies in its finest detail, across or down, whichever is less."""
    greys = np.asarray(capped(image, SHARPNESS_PIXELS).convert("L"), dtype=np.float32)
    if min(greys.shape) < 3:
        return 0
    return float(min(np.abs(np.diff(greys, 2, axis)).mean() for axis in (0, 1)) / (greys.std() + 1))


def refuse_unstitched(image: Image.Image) -> None:
    """A 360° camera's raw photo is two circles side by side, with black around them."""
    if abs(image.width - 2 * image.height) <= 2:
        greys = _greys(image)
        down, across = np.mgrid[:64, :64] + 0.5
        radius = np.hypot((across % 32 - 16) / 16, (down - 32) / 32)
        if np.mean(greys[radius > 1.1] < BLACK) > 0.95 and np.mean(greys[radius < 0.9] < BLACK) < 0.6:
            raise NoFrame(
                Status.UNUSABLE, "The photo is two fisheye circles. Stitch it first, with the camera's software."
            )


def screened(image: Image.Image) -> Image.Image:
    greys = _greys(image)
    if np.mean(greys < BLACK) > 0.75:
        raise NoFrame(Status.UNUSABLE, "The image is nearly black.")
    # Only the lower half, where the road is: an overcast sky is often pure white.
    if np.mean(greys[len(greys) // 2 :] > WHITE) > 0.75:
        raise NoFrame(Status.UNUSABLE, "The image is blown out.")
    if _is_even(greys):
        raise NoFrame(Status.UNUSABLE, "The image is blank, or a placeholder card.")
    return image


@contextmanager
def reading_an_image() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise NoFrame(Status.UNUSABLE, f"The image has more than {MAX_PIXELS / 1e6:g} million pixels.") from error
    except UNREADABLE as error:
        raise NoFrame(Status.UNUSABLE, "The file is damaged, or is not an image.") from error
