"""Points, headings and pieces of line along routes, many at a time.

The routes are laid one after another, so that one array of distances can address them all.
"""

import numpy as np
import shapely
from numpy.typing import NDArray

from egarsa.corridor.roads import Route
from egarsa.geo.geodesy import GEOD, Floats

# A heading is taken over this much road to each side, so that a kink in the digitising does not swing it.
HEADING_REACH_M = 5.0

Indices = NDArray[np.intp]


def counting(counts: Indices) -> tuple[Indices, Indices]:
    """For groups of these sizes, each member's group and its place in that group."""
    groups = np.repeat(np.arange(len(counts)), counts)
    return groups, np.arange(len(groups)) - (counts.cumsum() - counts)[groups]


class RouteGeometry:
    """Its methods take the indices of routes, and the metres from the start of each."""

    def __init__(self, routes: list[Route]) -> None:
        pieces = [(index, piece) for index, route in enumerate(routes) for piece in route.pieces]
        sizes = [len(piece.points) for _, piece in pieces]
        points = np.concatenate([piece.points for _, piece in pieces])
        owners = np.repeat([index for index, _ in pieces], sizes)
        # Where two pieces share a point, the later one keeps it, and with it the edge that starts there.
        kept = np.append((points[1:] != points[:-1]).any(axis=1) | (owners[1:] != owners[:-1]), True)
        self.points, self.owners = points[kept], owners[kept]
        self.features = np.repeat([piece.feature for _, piece in pieces], sizes)[kept]
        self.azimuths, _, self.edges_m = GEOD.inv(*self.points[:-1].T, *self.points[1:].T)
        # A gap of one metre parts two routes.
        self.edges_m[self.owners[1:] != self.owners[:-1]] = 1
        self.along = np.concatenate([[0], self.edges_m.cumsum()])
        self.first = self.owners.searchsorted(np.arange(len(routes)))
        self.last = self.owners.searchsorted(np.arange(len(routes)), "right") - 1
        self.starts = self.along[self.first]
        self.lengths_m = self.along[self.last] - self.starts

    def edges_at(self, routes: Indices, metres: Floats) -> Indices:
        edges = self.along.searchsorted(self.starts[routes] + metres, "right") - 1
        return edges.clip(self.first[routes], self.last[routes] - 1)

    def points_at(self, routes: Indices, metres: Floats) -> Floats:
        edges = self.edges_at(routes, metres)
        onward = self.starts[routes] + metres - self.along[edges]
        longitudes, latitudes = self.points[edges].T
        return np.column_stack(GEOD.fwd(longitudes, latitudes, self.azimuths[edges], onward)[:2])

    def headings_at(self, routes: Indices, metres: Floats) -> Floats:
        behind = np.maximum(0, metres - HEADING_REACH_M)
        ahead = np.minimum(self.lengths_m[routes], metres + HEADING_REACH_M)
        edges = self.edges_at(routes, behind)
        headings = self.azimuths[edges]
        # Most lie within one edge, along which the heading hardly turns unless it is very long.
        bent = (edges != self.edges_at(routes, ahead)) | (self.edges_m[edges] > 1000)
        first, last = (self.points_at(routes[bent], end[bent]).T for end in (behind, ahead))
        headings[bent] = GEOD.inv(*first, *last)[0]
        return headings % 360

    def lines_between(self, routes: Indices, from_m: Floats, to_m: Floats) -> NDArray[np.object_]:
        first = self.along.searchsorted(self.starts[routes] + from_m + 1e-6)
        sizes = self.along.searchsorted(self.starts[routes] + to_m - 1e-6) - first + 2
        lines, places = counting(sizes)
        points = self.points[first[lines] + places - 1]
        points[places == 0] = self.points_at(routes, from_m)
        points[places == sizes[lines] - 1] = self.points_at(routes, to_m)
        return shapely.linestrings(points, indices=lines)
