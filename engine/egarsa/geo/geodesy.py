"""Distances and directions on the WGS 84 ellipsoid."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pyproj import Geod

GEOD = Geod(ellps="WGS84")

Floats = NDArray[np.float64]


def metres_a_degree(latitudes: ArrayLike) -> Floats:
    """East and north, in the last axis. Over tens of metres, the ellipsoid is flat."""
    radians = np.radians(latitudes)
    bend = 1 - GEOD.es * np.sin(radians) ** 2
    return np.radians(GEOD.a) * np.stack([np.cos(radians) / bend**0.5, (1 - GEOD.es) / bend**1.5], axis=-1)


def in_space(points: Floats) -> Floats:
    """Longitudes and latitudes as metres from the centre of a round earth, for finding what is near."""
    longitudes, latitudes = np.radians(points).T
    across = np.cos(latitudes)
    return GEOD.a * np.column_stack([across * np.cos(longitudes), across * np.sin(longitudes), np.sin(latitudes)])


def turn(from_heading: float, to_heading: float) -> float:
    """Degrees clockwise, from -180 to 180."""
    return (to_heading - from_heading + 180) % 360 - 180


def on_tiles(longitude: float, latitude: float, zoom: int) -> tuple[float, float]:
    """In web map tiles from the world's north-west corner."""
    down = (1 - math.asinh(math.tan(math.radians(latitude))) / math.pi) / 2
    return 2**zoom * (longitude + 180) / 360, 2**zoom * down
