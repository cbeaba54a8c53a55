"""Features to roads, and a road's pieces to routes with their chainage."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import compress
from typing import Any

import geopandas
import numpy as np
import shapely

from egarsa.corridor.joining import (
    Chain,
    Piece,
    continuations,
    doubles_back,
    groups,
    join,
    length_of,
    reversed_chain,
    without_repeats,
)
from egarsa.corridor.options import RoadOptions
from egarsa.corridor.spikes import find_spikes
from egarsa.corridor.start_values import disagrees, with_the_chainage
from egarsa.errors import InputError
from egarsa.feedback import Feedback, first_few
from egarsa.geo.layers import attribute_rows

# A remainder shorter than this is none.
SHORTEST_M = 0.01
# So many features with no id that are this short, and run on into another, earn the hint to join them.
MANY_PIECES, SHORT_PIECE_M = 10, 500

Attributes = dict[str, Any]


@dataclass(slots=True)
class Route:
    """An unbroken line of one road."""

    road: str
    number: int
    from_m: float
    pieces: Chain


def feature_attributes(features: geopandas.GeoDataFrame) -> dict[int, Attributes]:
    return dict(zip(features.index, attribute_rows(features), strict=True))


def field_named(attributes: dict[int, Attributes], name: str) -> str:
    """The layer's own spelling: a shapefile's fields are often in capitals."""
    fields = list(next(iter(attributes.values())))
    for field in sorted(fields, key=lambda field: field != name):
        if field.lower() == name.lower():
            return field
    raise InputError(f"The roads have no field {name}. Their fields are: {', '.join(fields) or 'none'}.")


def build_routes(
    lines: geopandas.GeoSeries,
    attributes: dict[int, Attributes],
    options: RoadOptions,
    feedback: Feedback,
    is_directed: bool,
) -> list[Route]:
    """With `is_directed`, each line is known to run with its chainage."""
    parts, owners = shapely.get_parts(shapely.remove_repeated_points(lines.to_numpy()), return_index=True)
    real = shapely.length(parts) > 0
    vertices, lines_of = shapely.get_coordinates(parts[real], return_index=True)
    spikes = find_spikes(vertices, lines_of)
    points = np.split(np.delete(vertices, spikes, axis=0), np.bincount(np.delete(lines_of, spikes)).cumsum()[:-1])
    pieces = list(map(Piece, points, lines.index[owners[real]].tolist()))
    names = _road_names(pieces, attributes, options, feedback)
    if len(spikes):
        places = [f"{names[pieces[lines_of[i]].feature]} at {vertices[i, 1]:.5f}, {vertices[i, 0]:.5f}" for i in spikes]
        feedback.warning(f"These vertices lie far off their road, and are left out: {first_few(places)}.")
    tangled = compress(pieces, ~shapely.is_simple(parts[real]))
    doubling = {names[piece.feature] for piece in tangled if doubles_back(piece)}
    roads = defaultdict(list)
    for piece in pieces:
        roads[names[piece.feature]].append(piece)
    starts = _starts(attributes, options.start_field, names)

    routes, repeating, straying = [], [], []
    for road, own in roads.items():
        chains = [own]
        if len(own) > 1 or road in doubling:
            own, repeated = without_repeats(own)
            if repeated:
                repeating.append(road)
            chains = join(own)
        if starts:
            chains = with_the_chainage(chains, starts, is_directed)
            if disagrees(chains, starts):
                straying.append(road)
        if options.reverse:
            chains = [reversed_chain(chain) for chain in reversed(chains)]
        routes += _numbered(road, chains, starts)
    if repeating:
        feedback.warning(f"These roads hold the same line more than once. It is counted once: {first_few(repeating)}.")
    if straying:
        feedback.warning(
            f"On these roads, {options.start_field} does not match the metres measured from their start, which "
            f"the results use. It must be in metres, or 1+323, or have km in its name: {first_few(straying)}."
        )
    return routes


def _road_names(
    pieces: list[Piece], attributes: dict[int, Attributes], options: RoadOptions, feedback: Feedback
) -> dict[int, str]:
    field = options.road_field and field_named(attributes, options.road_field)
    given = {f: "" if not field or row[field] is None else str(row[field]).strip() for f, row in attributes.items()}
    unnamed = sorted(feature for feature, name in given.items() if not name)
    pairs = []
    if options.join or len(unnamed) >= MANY_PIECES:
        pairs = [(one, other) for one, other in continuations(pieces) if one != other and not given[one] + given[other]]
    running_on = set() if options.join else {feature for pair in pairs for feature in pair}
    short = {piece.feature for piece in pieces if piece.feature in running_on and piece.length_m < SHORT_PIECE_M}
    if len(short) >= MANY_PIECES:
        feedback.warning(
            f"{len(short):,} short features with no road id run on into another, and each has its own chainage. "
            "To make whole roads of them, give --road-field or --join."
        )
    links = np.searchsorted(unnamed, np.reshape(pairs if options.join else [], (-1, 2)))
    firsts: dict[int, int] = {}
    for feature, group in zip(unnamed, groups(len(unnamed), links).tolist(), strict=True):
        given[feature] = f"feature {firsts.setdefault(group, feature)}"
    return given


def _starts(attributes: dict[int, Attributes], field: str | None, names: dict[int, str]) -> dict[int, float]:
    """Each feature's start chainage, where it has one."""
    if not field:
        return {}
    field, starts, plain = field_named(attributes, field), {}, []
    for feature, row in attributes.items():
        if text := "" if row[field] is None else str(row[field]).strip():
            match = re.fullmatch(r"(?:(\d+)\s*\+\s*(?=\d{3}(?!\d)))?(\d+(?:\.\d+)?)", text)
            if not match:
                raise InputError(f"The start of {names[feature]} is {text!r}. Give it in metres, as 1323 or 1+323.")
            starts[feature] = 1000 * int(match[1] or 0) + float(match[2])
            if not match[1]:
                plain.append(feature)
    # No road is 5,000 km long, so larger figures are metres whatever their field is called.
    if re.search(r"(?<![a-z])km|km$", field.lower()) and all(starts[feature] < 5000 for feature in plain):
        starts |= {feature: round(1000 * starts[feature], 3) for feature in plain}
    return starts


def _numbered(road: str, chains: list[Chain], starts: dict[int, float]) -> list[Route]:
    """Chainage runs on from one route to the next, unless a feature gives its own start."""
    routes: list[Route] = []
    from_m, unused = 0.0, {p.feature: starts[p.feature] for chain in chains for p in chain if p.feature in starts}
    for chain in chains:
        if (length_m := length_of(chain)) < SHORTEST_M:
            continue
        from_m = min((unused.pop(piece.feature) for piece in chain if piece.feature in unused), default=from_m)
        routes.append(Route(road, len(routes) + 1, from_m, chain))
        from_m += length_m
    return routes
