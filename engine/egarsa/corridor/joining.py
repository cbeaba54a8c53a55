"""Joining a road's pieces end to end. Nothing here depends on the order in which the pieces come."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from egarsa.geo.geodesy import GEOD, Floats, in_space

# Ends this near each other meet: digitising leaves such gaps.
SNAP_M = 0.5
# About 5 cm.
ON_LINE_DEGREES = 5e-7


@dataclass(frozen=True, eq=False)
class Piece:
    points: Floats
    feature: int
    # Against the way that it was drawn.
    turned: bool = False

    @cached_property
    def length_m(self) -> float:
        return GEOD.line_length(*self.points.T)

    def reversed(self) -> "Piece":
        return replace(self, points=self.points[::-1], turned=not self.turned)


Chain = list[Piece]


def length_of(chain: Chain) -> float:
    return sum(piece.length_m for piece in chain)


def reversed_chain(chain: Chain) -> Chain:
    return [piece.reversed() for piece in reversed(chain)]


def without_repeats(pieces: list[Piece]) -> tuple[list[Piece], bool]:
    """The pieces, less every edge that comes a second time; and whether there was any."""
    seen: set[frozenset[tuple[float, float]]] = set()
    kept, repeated = [], False
    for piece in sorted(_noded(pieces), key=lambda piece: (*_precedence([piece]), piece.feature)):
        edges = _edges(piece)
        repeats = []
        for edge in edges:
            repeats.append(edge in seen)
            seen.add(edge)
        for is_repeat, run in groupby(range(len(repeats)), repeats.__getitem__):
            places = list(run)
            repeated |= is_repeat
            if not is_repeat:
                kept.append(replace(piece, points=piece.points[places[0] : places[-1] + 2]))
    return kept, repeated


def doubles_back(piece: Piece) -> bool:
    edges = _edges(*_noded([piece]))
    return len(set(edges)) < len(edges)


def _edges(piece: Piece) -> list[frozenset[tuple[float, float]]]:
    return list(map(frozenset, pairwise(map(tuple, piece.points.tolist()))))


def _noded(pieces: list[Piece]) -> list[Piece]:
    """With a vertex wherever another lies on an edge, so that two copies of a line have the same edges."""
    vertices = np.unique(np.concatenate([piece.points for piece in pieces]), axis=0)
    tree, noded = shapely.STRtree(np.asarray(shapely.points(vertices))), []
    for piece in pieces:
        edges = np.asarray(shapely.linestrings(np.stack([piece.points[:-1], piece.points[1:]], axis=1)))
        places, found = tree.query(edges, "dwithin", ON_LINE_DEGREES)
        along = shapely.line_locate_point(edges[places], tree.geometries[found])
        inside = (along > ON_LINE_DEGREES) & (along < shapely.length(edges[places]) - ON_LINE_DEGREES)
        order = np.lexsort((along[inside], places[inside]))
        points = np.insert(piece.points, places[inside][order] + 1, vertices[found[inside][order]], axis=0)
        noded.append(replace(piece, points=points))
    return noded


def join(pieces: list[Piece]) -> list[Chain]:
    """Unbranched chains, each the way that most of its length was drawn, in the order that a driver meets them."""
    nodes = _nodes(pieces)
    # A speck within one node would make it look like a junction.
    real = [i for i, piece in enumerate(pieces) if nodes[i][0] != nodes[i][1] or piece.length_m > 2 * SNAP_M] or [0]
    chains = [_as_drawn(chain) for chain in _walk({pieces[i]: nodes[i] for i in real})]
    return _in_driving_order(chains)


def continuations(pieces: list[Piece]) -> list[tuple[int, int]]:
    """The features whose pieces meet end to end, where no other piece ends or passes."""
    ends = defaultdict(list)
    for piece, nodes in zip(pieces, _nodes(pieces), strict=True):
        for node, point in zip(nodes, piece.points[[0, -1]], strict=True):
            ends[node].append((piece.feature, point))
    pairs = [pair for pair in ends.values() if len(pair) == 2]
    passed = Counter(map(tuple, np.concatenate([piece.points[1:-1] for piece in pieces]).tolist()))
    return [(one, other) for (one, point), (other, _) in pairs if tuple(point.tolist()) not in passed]


def groups(count: int, links: np.ndarray) -> np.ndarray:
    """A number for each of so many things, the same for those that the pairs in `links` connect."""
    return connected_components(coo_array((np.ones(len(links)), links.T), shape=(count, count)), directed=False)[1]


def _nodes(pieces: list[Piece]) -> list[list[int]]:
    """For each piece, the nodes at its two ends."""
    ends = in_space(np.concatenate([piece.points[[0, -1]] for piece in pieces]))
    return groups(len(ends), KDTree(ends).query_pairs(SNAP_M, output_type="ndarray")).reshape(-1, 2).tolist()


def _walk(nodes: dict[Piece, list[int]]) -> Iterator[Chain]:
    meeting = defaultdict(list)
    for piece, ends in nodes.items():
        for node in ends:
            meeting[node].append(piece)
    # From junctions and dead ends first. What is left then is rings, which start where their longest piece does.
    starts = [(piece, node) for piece, ends in nodes.items() for node in ends if len(meeting[node]) != 2]
    left = set(nodes)
    for piece, node in starts + [(piece, ends[0]) for piece, ends in nodes.items()]:
        chain = []
        while piece in left:
            left.remove(piece)
            first, last = nodes[piece]
            chain.append(piece if first == node else piece.reversed())
            node = last if first == node else first
            if len(meeting[node]) == 2:
                piece = meeting[node][meeting[node][0] is piece]
        if chain:
            yield chain


def _as_drawn(chain: Chain) -> Chain:
    balance = round(sum(-piece.length_m if piece.turned else piece.length_m for piece in chain), 1)
    if balance == 0:
        return min(chain, reversed_chain(chain), key=_precedence)
    return chain if balance > 0 else reversed_chain(chain)


def _precedence(chain: Chain) -> tuple[object, ...]:
    """Longest first, then from the west. Rounded, so that a change of CRS does not decide a tie."""
    points = np.concatenate([piece.points for piece in chain])
    return -round(length_of(chain), 1), points.round(6).tolist()


def _in_driving_order(chains: list[Chain]) -> list[Chain]:
    """First the chain that no other leads up to, and then always the one that starts nearest."""
    if len(chains) == 1:
        return chains
    chains = sorted(chains, key=_precedence)
    starts = in_space(np.array([chain[0].points[0] for chain in chains]))
    ends = in_space(np.array([chain[-1].points[-1] for chain in chains]))
    gaps, owners = map(np.asarray, KDTree(ends).query(starts, k=2))
    lead_in = np.where(owners[:, 0] == np.arange(len(chains)), gaps[:, 1], gaps[:, 0])
    order, taken = [int(lead_in.round(1).argmax())], np.zeros(len(chains))
    while len(order) < len(chains):
        taken[order[-1]] = np.inf
        order.append(int((np.linalg.norm(starts - ends[order[-1]], axis=1).round(1) + taken).argmin()))
    return [chains[index] for index in order]
