"""The radius of a road's curves, from its line. Three neighbouring points of a hand-drawn line are mostly noise."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from egarsa.planning.smoothing import Floats

STEP_M = 10
# A curve is measured over the shortest chord from which the road stands further off than a drawing's errors would.
HALF_CHORDS_M = (20, 30, 50, 70, 110)
LEAST_OFFSET_M = 5.5
# iRAP's coding takes road with a larger radius than 800 m for straight.
LARGEST_RADIUS_M = 1000


def radii(points: Floats, room_m: Floats) -> Floats:
    """Returns the radius in metres at each point, or infinity where the road is straight.

    The `points` are in metres, and lie STEP_M apart along their routes. `room_m` is each one's distance from the
    nearer end of its route.
    """
    found = np.full(len(points), np.inf)
    # Averaging over three points takes out some noise, and hardly changes a curve.
    smooth = np.where(room_m[:, None] >= STEP_M, uniform_filter1d(points, 3, axis=0), points)
    for half_m in reversed(HALF_CHORDS_M):
        steps = half_m // STEP_M
        behind, ahead = smooth[: -2 * steps] - smooth[steps:-steps], smooth[2 * steps :] - smooth[steps:-steps]
        back, onward, both = (
            np.einsum("ij,ij->i", *pair) for pair in ((behind, behind), (ahead, ahead), (behind, ahead))
        )
        # These are the squares of the chord, and of twice the triangle's area.
        chord, area = back + onward - 2 * both, back * onward - both**2
        curved = np.flatnonzero((room_m[steps:-steps] >= half_m) & (area > LEAST_OFFSET_M**2 * chord))
        found[curved + steps] = np.sqrt(back[curved] * onward[curved] * chord[curved] / area[curved]) / 2
    return np.where(found <= LARGEST_RADIUS_M, found, np.inf)
