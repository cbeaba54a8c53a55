"""Giving a layer new rows, so that nothing of the user's is lost or passes to another row."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from egarsa.results.store.file import ResultsFile, values_of
from egarsa.results.store.schema import ContextRow, RoadRow, Row, SegmentRow, SpotRow, UserValueRow, columns

# The user's values in these layers follow their place, and not their key. `results.user_values` keeps them.
BY_PLACE = (SegmentRow, RoadRow)


def replace_layer(file: ResultsFile, kind: type[Row], rows: Sequence[Row], geometries: Any) -> None:
    """Gives a layer these rows, which all have the same attributes."""
    names = [*columns(kind), *(rows[0].attributes if rows else ())]
    replace_columns(file, kind, names, ((*values_of(row), *row.attributes.values()) for row in rows), geometries)


def replace_columns(
    file: ResultsFile, kind: type[Row], names: Sequence[str], values: Iterable[Sequence[object]], geometries: Any
) -> int:
    """Does the same from bare values, which is quicker for a whole network. Returns the first row's `fid`.

    QGIS holds edits and selections by `fid`. So unless the rows are the same ones in the same order, they all get
    numbers that no row has had.
    """
    first_fid, key = file.package.unused_fid(kind.table), kind.key.split()
    if key and (present := file.values(kind, ["fid", *key])):
        values, places = list(values), list(map(names.index, key))
        numbered = [(fid, *(row[place] for place in places)) for fid, row in enumerate(values, present[0][0])]
        if numbered == present:
            first_fid = present[0][0]
    by_key = key and kind not in BY_PLACE
    own = [name for name in user_columns(file, kind) if name not in names] if by_key else []
    with user_values_kept(file, kind, own):
        file.package.replace_all(kind.table, names, geometries, values, first_fid)
    return first_fid


def user_columns(file: ResultsFile, kind: type[Row]) -> list[str]:
    """Returns the columns that the user added, as against those that are copied from the roads or a context."""
    ours = {*json.loads(file.settings().copied).get(kind.table, ()), *file.column(ContextRow, "name")}
    return [name for name in file.other_columns(kind) if name not in ours]


def known_user_columns(file: ResultsFile, kind: type[Row]) -> list[str]:
    """An upgraded file cannot tell the user's columns from the roads' until its next run, and so gives none."""
    return user_columns(file, kind) if kind.table in json.loads(file.settings().copied) else []


@contextmanager
def user_values_kept(file: ResultsFile, kind: type[Row], names: list[str], **conditions: object) -> Iterator[None]:
    """What the user has written into these columns stays with its row's key, even while that row is gone."""
    keep_user_values(file, kind, names, kind.key, **conditions)
    yield
    restore_user_values(file, kind, names, **conditions)


def keep_user_values(file: ResultsFile, kind: type[Row], names: list[str], key: str, **conditions: object) -> None:
    for name in names:
        cells = _keyed(file, kind, key, name, conditions)
        shorter = file.column(kind, "frame_id") if kind is SpotRow else []
        file.delete(UserValueRow, layer=kind.table, name=name, row_key=[own for own, _ in cells] + shorter)
        file.add_all([UserValueRow(0, kind.table, name, own, value) for own, value in cells if value is not None])


def restore_user_values(file: ResultsFile, kind: type[Row], names: list[str], **conditions: object) -> None:
    for name in names:
        kept = dict(file.values(UserValueRow, ["row_key", "value"], layer=kind.table, name=name))
        rows = _keyed(file, kind, kind.key, "fid", conditions)
        if kind is SpotRow:
            # Release 0.3.0 stored a spot's values under its frame alone.
            rows = [(key if key in kept else key.split()[0], fid) for key, fid in rows]
        file.set_cells(kind, name, ((fid, kept.get(key)) for key, fid in rows))


def _keyed(
    file: ResultsFile, kind: type[Row], key: str, name: str, conditions: dict[str, object]
) -> list[tuple[str, Any]]:
    """Returns each row's key as one text, with its value in this column."""
    rows = file.values(kind, [name, *key.split()], **conditions)
    return [(" ".join(map(str, parts)), value) for value, *parts in rows]
