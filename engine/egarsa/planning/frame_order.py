"""The order in which an audit takes its frames: from coarse to fine, and then where the road may be worst."""

import numpy as np

from egarsa.planning.estimate import Estimate, Integers

# The coarse pass takes every 16th station, then every 8th, then every 4th.
STRIDES = (16, 8, 4)
# A segment's promise is its estimate plus so many of its standard deviations.
OPTIMISM = 0.7
# Each later round takes this share of the frames, and then the estimate is made again.
ROUND_SHARE = 1 / 12


def coarse_pass(routes: Integers, stations: Integers) -> Integers:
    """Returns the indices of the frames that are audited first, in order. The frames are in order along their routes.

    `routes` and `stations` number each frame's route and station.
    """
    firsts = np.flatnonzero(np.diff(routes, prepend=-1))
    sizes = np.diff(firsts, append=len(routes))
    is_new_station = np.diff(stations, prepend=-1) != 0
    places = is_new_station.cumsum()
    # A route's second station comes first, since its first may lie in a junction.
    places = places - np.repeat(places[firsts] + (places[firsts + sizes - 1] > places[firsts]), sizes)
    passes = np.select([places % stride == 0 for stride in STRIDES], range(len(STRIDES)), len(STRIDES))
    chosen = np.flatnonzero(is_new_station & (passes < len(STRIDES)))
    # Within a pass, steps of the golden ratio spread the frames evenly, wherever the run is stopped.
    return chosen[np.lexsort((np.arange(len(chosen)) * 0.618034 % 1, passes[chosen]))]


def most_promising(estimate: Estimate, segments: Integers, count: int) -> Integers:
    """Returns the indices of the `count` frames to audit next, given the segment of each frame that is left."""
    return np.argsort(-(estimate.mean + OPTIMISM * estimate.deviation)[segments], kind="stable")[:count]
