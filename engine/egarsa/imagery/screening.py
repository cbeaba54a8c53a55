"""Images that show no road. A model would audit them all the same."""

import numpy as np
from PIL import Image

from egarsa.imagery.source import NoFrame
from egarsa.survey import Status

# Grey levels, of 255.
BLACK = 30
SAME = 4


def screened(image: Image.Image) -> Image.Image:
    grey = np.asarray(image.resize((128, 128), Image.Resampling.NEAREST).convert("L"), dtype=int)
    if np.mean(grey < BLACK) > 0.75:
        raise NoFrame(Status.UNUSABLE, "The image is nearly black.")
    if np.mean(np.abs(grey - np.median(grey)) <= SAME) > 0.95:
        raise NoFrame(Status.UNUSABLE, "The image is blank, or a placeholder card.")
    return image
