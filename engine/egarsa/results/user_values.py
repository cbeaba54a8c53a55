"""A segment's id is its road and chainage. When those change, what the user wrote on it follows its place."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely

from egarsa.feedback import Feedback
from egarsa.geo.layers import in_metres
from egarsa.planning.context import NONE, REDRAWN_M, alongside
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.rebuilding import user_columns
from egarsa.results.store.schema import Row, UserValueRow

# A value may be an amount, such as a cost, so it passes to another id only on a line of about the same length.
LEAST_LENGTH_RATIO = 0.75
# A line that was redrawn keeps its values, unless another line is nearer by so many metres.
SAME_ID_BONUS_M = 8
# A corrected datum moves all roads, by less than so many metres.
DATUM_SHIFT_M = 1000
# This is about a metre.
SIMPLIFIED_DEGREES = 1e-5
SEPARATOR = "\n"


@dataclass
class _Place:
    """A line of an earlier layout. Earlier releases did not keep the lines of rows that were gone."""

    key: str
    line: Any
    values: dict[str, Any] = field(default_factory=dict)

    @property
    def row_key(self) -> str:
        if self.line is None:
            return self.key
        return json.dumps(self.key) + SEPARATOR + shapely.to_wkt(self.line.simplify(SIMPLIFIED_DEGREES), 7)


@contextmanager
def values_following_places(file: ResultsFile, kind: type[Row], feedback: Feedback) -> Iterator[None]:
    """Surrounds the replacing of a layer of lines. A value with no line waits in the file until its line is back."""
    if not (names := user_columns(file, kind)):
        yield
        return
    shown = [
        _Place(key, line, {name: value for name, value in zip(names, values, strict=True) if value is not None})
        for (key, *values), line in zip(file.values(kind, [kind.key, *names]), file.all_geometries(kind), strict=True)
    ]
    places = shown + _waiting(file, kind, names, {place.key for place in shown})
    yield
    fids, keys = zip(*file.values(kind, ["fid", kind.key]), strict=True)
    found = _match(places, len(shown), list(keys), file.all_geometries(kind))
    # In an upgraded file, some of these columns prove to be fields of the roads.
    filled = set(names) - set(user_columns(file, kind))
    for place in places if filled else ():
        place.values = {name: value for name, value in place.values.items() if name not in filled}
    for name in names:
        file.set_cells(kind, name, ((fids[row], places[place].values.get(name)) for place, row in found.items()))
    waiting = [place for number, place in enumerate(places) if number not in found]
    file.delete(UserValueRow, layer=kind.table, name=names)
    file.add_all([UserValueRow(0, kind.table, n, own.row_key, v) for own in waiting for n, v in own.values.items()])
    if gone := sum(len(place.values) for number, place in enumerate(shown) if number not in found):
        feedback.warning(
            f"{gone:,} value(s) in your own columns of {kind.table} are of road that is left out or cut differently. "
            "The file keeps them, and shows them when that road is as it was."
        )


def _waiting(file: ResultsFile, kind: type[Row], names: list[str], shown: set[str]) -> list[_Place]:
    places: dict[str, _Place] = {}
    for row in file.rows(UserValueRow, layer=kind.table, name=names):
        if row.row_key not in shown:
            key, _, wkt = row.row_key.partition(SEPARATOR)
            place = _Place(json.loads(key), shapely.from_wkt(wkt)) if wkt else _Place(key, None)
            places.setdefault(row.row_key, place).values[row.name] = row.value
    return list(places.values())


def _match(places: list[_Place], shown: int, keys: list[str], lines: Any) -> dict[int, int]:
    """Returns the row of each place that has one. The first `shown` places are those of the last layout.

    The nearest pairs are made first, and a row takes one place.
    """
    rows = {key: row for row, key in enumerate(keys)}
    pairs, changed = [], []
    for number, place in enumerate(places):
        if place.key in rows and place.line is None:
            pairs.append((np.inf, number, rows[place.key]))
        elif place.key in rows and place.line == lines[rows[place.key]]:
            pairs.append((-np.inf, number, rows[place.key]))
        elif place.line is not None:
            changed.append(number)
    if changed:
        old, new = in_metres([places[number].line for number in changed], lines)
        namesakes = np.array([rows.get(places[number].key, NONE) for number in changed])
        beside = alongside(old, new, REDRAWN_M)
        last = np.array(changed) < shown
        # A corrected datum moves every road. A few lines with nothing beside them were only left out.
        if not pairs and 2 * (beside[last] == NONE).all(axis=1).sum() > last.sum():
            shifted = _shifted_together(old[last], new, namesakes[last])
            pairs += [(-np.inf, changed[own], namesakes[own]) for own in shifted]
        for metres, own, row in _candidates(old, new, namesakes, beside):
            pairs.append((metres, changed[own], row))
    found, taken = dict[int, int](), set[int]()
    for _, number, row in sorted(pairs):
        if number not in found and row not in taken:
            found[number] = row
            taken.add(row)
    return found


def _shifted_together(old: Any, new: Any, namesakes: np.ndarray) -> list[int]:
    """Returns the old lines whose namesakes lie at one common offset, if most do."""
    named = np.flatnonzero(namesakes != NONE)
    if not len(named):
        return []
    before, after = (
        shapely.get_coordinates(shapely.line_interpolate_point(lines[:, None], [0, 1], normalized=True))
        for lines in (old[named], new[namesakes[named]])
    )
    common = np.median(after - before, axis=0)
    agrees = (np.linalg.norm(after - before - common, axis=1) <= REDRAWN_M).reshape(-1, 2).all(axis=1)
    return named[agrees].tolist() if 2 * agrees.sum() > len(old) and np.linalg.norm(common) <= DATUM_SHIFT_M else []


def _candidates(old: Any, new: Any, namesakes: np.ndarray, beside: np.ndarray) -> Iterator[tuple[float, int, int]]:
    """Yields how far apart an old line and a new one are, with their indexes: its namesake, and the one beside it."""
    most = np.array([Counter(own).most_common(1)[0][0] for own in beside.tolist()])
    points = shapely.line_interpolate_point(old[:, None], [0, 0.25, 0.5, 0.75, 1], normalized=True)
    to_most, to_namesake = (shapely.distance(points, new[rows, None]).mean(axis=1) for rows in (most, namesakes))
    is_there = (beside == namesakes[:, None]).any(axis=1) | (to_namesake <= REDRAWN_M)
    for own in np.flatnonzero((namesakes != NONE) & is_there).tolist():
        yield to_namesake[own] - SAME_ID_BONUS_M, own, namesakes[own]
    shorter, longer = np.sort([shapely.length(old), shapely.length(new[most])], axis=0)
    for own in np.flatnonzero((most != NONE) & (shorter >= LEAST_LENGTH_RATIO * longer)).tolist():
        yield to_most[own], own, most[own]
