"""How much of the assessed road is truly High, by prediction-powered inference (Angelopoulos and others, 2023)."""

import math
from dataclasses import dataclass

import numpy as np

from egarsa.planning.estimate import Z_90
from egarsa.planning.smoothing import Floats


@dataclass(frozen=True)
class HighShare:
    share: float
    # The ends of the 90% interval.
    low: float
    high: float
    # How many more random reviews would halve the interval.
    more_reviews: int


def high_share(model_high: np.ndarray, lengths_m: Floats, sample: np.ndarray, truly_high: np.ndarray) -> HighShare:
    """The model's share, plus its mean error on a random sample.

    Args:
        model_high: For each audited frame, whether the model said High.
        lengths_m: The metres of road that each frame stands for.
        sample: The indices of the frames in the random sample.
        truly_high: For each of those, whether the reviewer said High.
    """
    errors, weights = truly_high.astype(float) - model_high[sample], lengths_m[sample] / lengths_m[sample].mean()
    size, population = len(sample), len(model_high)
    share = np.average(model_high, weights=lengths_m) + np.average(errors, weights=weights)
    # Half an error each way is added, so that a small sample with no error does not claim to be exact.
    variance = (((weights * (errors - np.average(errors, weights=weights))) ** 2).sum() + 1) / (size + 1)
    margin = Z_90 * math.sqrt(variance * (1 / size - 1 / population))
    needed = 1 / ((1 / size - 1 / population) / 4 + 1 / population)
    centre = float(np.clip(share, 0, 1))
    return HighShare(centre, max(0.0, centre - margin), min(1.0, centre + margin), math.ceil(needed - 1e-6) - size)
