"""Joining lines that follow each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely


def joined_lines(lines: Any, sizes: Sequence[int]) -> Any:
    """Returns one line for each group of consecutive `lines`. The groups have these sizes."""
    if not sizes:
        return np.empty(0, object)
    points, owners = shapely.get_coordinates(lines, return_index=True)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return shapely.remove_repeated_points(shapely.linestrings(points, indices=groups[owners]))
