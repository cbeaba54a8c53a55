"""Laying a road's routes along the start chainage that its features give, whichever way they were drawn."""

import math
from itertools import accumulate, pairwise

import numpy as np
from scipy.spatial import KDTree

from egarsa.corridor.joining import SNAP_M, Chain, length_of, reversed_chain
from egarsa.geo.geodesy import in_space

# Metres of chainage, by feature id.
Starts = dict[int, float]
# One route can run on from another whose end is this near, as across a junction.
NEAR_M = 30


def with_the_chainage(chains: list[Chain], starts: Starts, is_directed: bool) -> list[Chain]:
    """Returns the chains in the order of their chainage, each running towards the higher values.

    With `is_directed`, as from M values, each feature is known to do so already.
    """
    chains = sorted((_uphill(chain, starts) for chain in chains), key=lambda chain: _start_of(chain, starts))
    if is_directed or len(chains) == 1:
        return chains
    # A chain with one value has no direction of its own. Its start is the end at which a lower one leads into it.
    values = [(_start_of(chain, starts), length_of(chain)) for chain in chains]
    votes = np.zeros(len(chains))
    for pair in KDTree(np.concatenate([_ends(chain) for chain in chains])).query_pairs(NEAR_M):
        (lower, at_its_end), (higher, at_their_end) = (divmod(end, 2) for end in sorted(pair))
        if values[lower][0] < values[higher][0] and _fits(values[higher][0] - values[lower][0], values[lower][1]):
            votes[lower] += 1 if at_its_end else -1
            votes[higher] += -1 if at_their_end else 1
    return [
        reversed_chain(chain) if vote < 0 and len(set(_given(chain, starts))) == 1 else chain
        for chain, vote in zip(chains, votes, strict=True)
    ]


def disagrees(chains: list[Chain], starts: Starts) -> bool:
    """Whether the values do not fit the measured lengths, or a route starts a hair's breadth after the one before."""
    steps = [(_start_of(two, starts) - _start_of(one, starts), one) for one, two in pairwise(chains)]
    in_kilometres = any(0 < step < 0.05 * length_of(chain) for step, chain in steps)
    return in_kilometres or any(_strays(chain, starts) for chain in chains)


def _uphill(chain: Chain, starts: Starts) -> Chain:
    given = _given(chain, starts)
    if len(set(given)) > 1 and math.dist(*_ends(chain)) <= SNAP_M:
        ways = (_from_lowest(ring, starts) for ring in (chain, reversed_chain(chain)))
        return min(ways, key=lambda ring: _strays(ring, starts))
    return reversed_chain(chain) if given and given[-1] < given[0] else chain


def _from_lowest(ring: Chain, starts: Starts) -> Chain:
    first = min(range(len(ring)), key=lambda index: starts.get(ring[index].feature, math.inf))
    return ring[first:] + ring[:first]


def _strays(chain: Chain, starts: Starts) -> bool:
    first: dict[int, float] = {}
    for piece, metres in zip(chain, accumulate((piece.length_m for piece in chain), initial=0.0), strict=False):
        first.setdefault(piece.feature, metres)
    start = _start_of(chain, starts)
    return not all(_fits(starts[feature] - start, metres) for feature, metres in first.items() if feature in starts)


def _fits(given_m: float, measured_m: float) -> bool:
    return abs(given_m - measured_m) <= 20 + 0.05 * measured_m


def _given(chain: Chain, starts: Starts) -> list[float]:
    return [starts[piece.feature] for piece in chain if piece.feature in starts]


def _start_of(chain: Chain, starts: Starts) -> float:
    return min(_given(chain, starts), default=math.inf)


def _ends(chain: Chain) -> np.ndarray:
    return in_space(np.array([chain[0].points[0], chain[-1].points[-1]]))
