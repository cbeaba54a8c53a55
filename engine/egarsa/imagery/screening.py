"""Images that show no road. A model would audit them all the same."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from egarsa.imagery.source import NoFrame
from egarsa.survey import Status

# Grey levels, of 255.
BLACK = 30
SAME = 4


def _greys(image: Image.Image) -> NDArray[np.int64]:
    return np.asarray(image.resize((128, 128), Image.Resampling.NEAREST).convert("L"), dtype=np.int64)


def is_blank(image: Image.Image) -> bool:
    greys = _greys(image)
    return bool(np.mean(np.abs(greys - np.median(greys)) <= SAME) > 0.95)


def screened(image: Image.Image) -> Image.Image:
    if np.mean(_greys(image) < BLACK) > 0.75:
        raise NoFrame(Status.UNUSABLE, "The image is nearly black.")
    if is_blank(image):
        raise NoFrame(Status.UNUSABLE, "The image is blank, or a placeholder card.")
    return image
