"""Finding vertices that a typing error has put far off their road."""

import numpy as np

from egarsa.geo.geodesy import Floats, in_space

# A spike's two edges are both longer than the first. They are so many times the way past it, and the line's usual edge.
SHORTEST_SPIKE_M, TIMES_THE_DIRECT_WAY, TIMES_THE_USUAL_EDGE = 200, 3, 4
FEWEST_VERTICES = 6


def find_spikes(points: Floats, lines: np.ndarray) -> np.ndarray:
    """Returns the indices of the spikes. `points` are in degrees, and `lines` numbers each one's line, in order."""
    places = in_space(points)
    edges = np.linalg.norm(np.diff(places, axis=0), axis=1)
    shorter, direct = np.minimum(edges[:-1], edges[1:]), np.linalg.norm(places[2:] - places[:-2], axis=1)
    suspects = np.flatnonzero(
        (lines[2:] == lines[:-2]) & (shorter > np.maximum(SHORTEST_SPIKE_M, TIMES_THE_DIRECT_WAY * direct))
    )
    firsts, ends = lines.searchsorted(lines[suspects]), lines.searchsorted(lines[suspects], "right")
    return np.array(
        [
            before + 1
            for before, first, end in zip(suspects, firsts, ends, strict=True)
            if end - first >= FEWEST_VERTICES
            and shorter[before] > TIMES_THE_USUAL_EDGE * np.median(edges[first : end - 1])
        ],
        np.intp,
    )
