"""A segment's id is its road and chainage. When those change, what the user wrote on it follows its place."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from typing import Any

import shapely

from egarsa.feedback import Feedback
from egarsa.geo.layers import in_metres
from egarsa.planning.context import NONE, REDRAWN_M, alongside
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.rebuilding import keep_user_values, restore_user_values, user_columns
from egarsa.results.store.schema import Row, UserValueRow

# A value may be an amount, such as a cost, so it passes only to a line of about the same length.
LEAST_LENGTH_RATIO = 0.75


@contextmanager
def values_following_places(file: ResultsFile, kind: type[Row], feedback: Feedback) -> Iterator[None]:
    """Surrounds the replacing of a layer of lines."""
    if not (names := user_columns(file, kind)):
        yield
        return
    before = _lines(file, kind)
    yield
    moves = _moves(before, _lines(file, kind))
    keep_user_values(file, kind, names, kind.key)
    values = file.rows(UserValueRow, layer=kind.table, row_key=list(moves))
    affected = [*moves, *filter(None, moves.values())]
    file.delete(UserValueRow, layer=kind.table, row_key=affected)
    if unplaced := sum(not moves[value.row_key] for value in values):
        feedback.warning(
            f"{unplaced:,} value(s) in your own columns of {kind.table} are of road that is now cut differently, so "
            "they are not shown. The table user_values keeps them."
        )
    for value in values:
        value.row_key = moves[value.row_key] or f"earlier {value.row_key}"
    file.add_all(values)
    file.change(kind, dict.fromkeys(names), **{kind.key: affected})
    restore_user_values(file, kind, names)


def _lines(file: ResultsFile, kind: type[Row]) -> dict[str, Any]:
    return dict(zip(file.column(kind, kind.key), file.all_geometries(kind), strict=True))


def _moves(before: dict[str, Any], after: dict[str, Any]) -> dict[str, str | None]:
    """Returns the new id of each line whose id has changed, or None if another line has its id and none its place."""
    changed, keys = [key for key, line in before.items() if after.get(key) != line], list(after)
    if not changed:
        return {}
    old, new, namesakes = in_metres(
        [before[key] for key in changed], list(after.values()), [after.get(key) for key in changed]
    )
    # A line that was only redrawn keeps its id, even against the other carriageway of a divided road.
    is_moved = ~(shapely.hausdorff_distance(old, namesakes) <= REDRAWN_M)
    changed, old = list(compress(changed, is_moved)), old[is_moved]
    moves: dict[str, str | None] = {}
    taken = before.keys() - changed
    for key, line, found in zip(changed, old, alongside(old, new, REDRAWN_M).tolist(), strict=True):
        # With no line beside it, the road was left out, or moved as a whole by a corrected CRS. Its id then decides.
        if not (there := Counter(at for at in found if at != NONE)):
            continue
        most = there.most_common(1)[0][0]
        shorter, longer = sorted(shapely.length([line, new[most]]))
        if shorter >= LEAST_LENGTH_RATIO * longer and keys[most] not in taken:
            taken.add(keys[most])
            if keys[most] != key:
                moves[key] = keys[most]
        elif key in after and key not in (keys[at] for at in there):
            moves[key] = None
    # A line that has not moved itself makes way for one that moves to its id.
    return dict.fromkeys(key for key in moves.values() if key and key in before) | moves
