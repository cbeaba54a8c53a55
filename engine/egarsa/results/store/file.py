"""A results file, read and written as typed rows. Only the schema's names and quoted ones are put into SQL."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, closing
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

from egarsa.results.store.geopackage import GeoPackage, quoted, read_geometries
from egarsa.results.store.schema import (
    ROW_TYPES,
    FrameRow,
    HazardRow,
    Row,
    RunRow,
    Settings,
    cached,
    columns,
    plain_columns,
)

R = TypeVar("R", bound=Row)
# A hazard's `fid` follows from its frame's, so the table's order is the road's and not the order of arrival.
HAZARD_IDS = 1000


class ResultsFile:
    def __init__(self, path: Path | str, shared: bool = True) -> None:
        self.package = GeoPackage(path, shared)
        self._db, self.path = self.package.db, Path(path)

    def transaction(self) -> AbstractContextManager[None]:
        return self.package.transaction()

    def close(self) -> bool:
        """Returns whether the main file holds everything, so that a copy of it alone is whole."""
        return self.package.close()

    def hold_snapshot(self) -> None:
        """From now on, reads see the file as it is at one moment."""
        self._db.execute("BEGIN")

    def copy_in_memory(self) -> "ResultsFile":
        copy = ResultsFile(":memory:")
        self._db.backup(copy._db)
        copy.path = self.path
        return copy

    def save_copy(self, path: Path) -> None:
        try:
            with closing(sqlite3.connect(path)) as copy:
                self._db.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.OperationalError as error:
            raise OSError(str(error)) from error

    def checkpoint(self) -> None:
        """Moves what it can from the log into the main file, and waits for no reader."""
        self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    # Reading. A condition is a column with its value, or with a collection of values.

    def rows(self, kind: type[R], **conditions: object) -> list[R]:
        """Returns the rows in the file's order, which is along the roads."""
        ours, others = ["fid", *columns(kind)], list(self.other_columns(kind))
        plain, found = 1 + len(plain_columns(kind)), self.values(kind, [*ours, *others], **conditions)
        rows = [kind(*values[:plain]) for values in found]
        if kind.has_hazards:
            for row, values in zip(rows, found, strict=True):
                row.severities = values[plain : len(ours)]
        if others:
            for row, values in zip(rows, found, strict=True):
                row.attributes = dict(zip(others, values[len(ours) :], strict=True))
        return rows

    def row(self, kind: type[R], **conditions: object) -> R | None:
        return next(iter(self.rows(kind, **conditions)), None)

    def values(self, kind: type[Row], names: Sequence[str], **conditions: object) -> list[tuple[Any, ...]]:
        """Returns only these columns, which is much quicker than whole rows."""
        where, values = _where(kind, conditions)
        # With its table's name in front, a missing column is an error. SQLite would otherwise take it for text.
        listed = ", ".join(f"{kind.table}.{quoted(name)}" for name in names)
        return self._db.execute(f"SELECT {listed} FROM {kind.table} {where} ORDER BY fid", values).fetchall()  # nosec B608

    def column(self, kind: type[Row], name: str, **conditions: object) -> list[Any]:
        return [value for (value,) in self.values(kind, [name], **conditions)]

    def geometries(self, rows: Sequence[Row]) -> Any:
        """Returns an array with the WGS 84 geometry of each of these rows of one layer."""
        blobs = dict(self.values(type(rows[0]), ["fid", "geom"], fid=[row.fid for row in rows])) if rows else {}
        return read_geometries(blobs[row.fid] for row in rows)

    def other_columns(self, kind: type[Row]) -> dict[str, str]:
        """Returns the columns that are not in the schema, with their SQL types."""
        ours = {"fid", "geom", *columns(kind)}
        return {name: sql_type for name, sql_type in self.package.columns(kind.table).items() if name not in ours}

    def settings(self) -> Settings:
        return self.rows(Settings)[0]

    def last_run(self) -> RunRow | None:
        """Every answer in a file is by its last run's model."""
        return self.row(RunRow, fid=self.package.value("SELECT max(fid) FROM runs"))

    # Writing, within the caller's transaction.

    def add(self, row: Row) -> None:
        names = columns(type(row))
        stored = dict(zip(names, values_of(row), strict=True)) | ({"fid": row.fid} if row.fid else {})
        row.fid = self.package.insert(row.table, [stored])

    def add_all(self, rows: Sequence[Row]) -> None:
        """Adds rows of one table. This is quicker than `add`, and does not tell them their `fid`."""
        if rows:
            names = columns(type(rows[0]))
            query = (
                f"INSERT INTO {rows[0].table} ({', '.join(map(quoted, names))}) VALUES ({', '.join('?' * len(names))})"  # nosec B608
            )
            self._db.executemany(query, map(values_of, rows))

    def set_column(self, kind: type[Row], name: str, values: Iterable[object], sql_type: str | None = None) -> None:
        """Gives each row of a layer its value, in order. With `sql_type`, the column is made first."""
        if sql_type:
            self.drop_column(kind, name)
            self.package.add_columns(kind.table, {name: sql_type})
        self.set_cells(kind, name, zip(self.column(kind, "fid"), values, strict=True))

    def set_cells(self, kind: type[Row], name: str, cells: Iterable[tuple[int, object]]) -> None:
        """Each cell is a `fid` with its value. None leaves the cell as it is."""
        changes = ((value, fid) for fid, value in cells if value is not None)
        self._db.executemany(f"UPDATE {kind.table} SET {quoted(name)} = ? WHERE fid = ?", changes)  # nosec B608

    def drop_column(self, kind: type[Row], name: str) -> None:
        if name in self.other_columns(kind):
            # SQLite refuses to drop a column on which the user has made an index.
            query = "SELECT l.name FROM pragma_index_list(?) l, pragma_index_info(l.name) i WHERE i.name = ?"
            for (index,) in self._db.execute(query, (kind.table, name)).fetchall():
                self._db.execute(f"DROP INDEX {quoted(index)}")
            self._db.execute(f"ALTER TABLE {kind.table} DROP COLUMN {quoted(name)}")

    def all_geometries(self, kind: type[Row]) -> Any:
        return read_geometries(self.column(kind, "geom"))

    def save(self, rows: Sequence[Row], names: Sequence[str] | None = None) -> None:
        """Writes changed rows of one table back: these of their columns, or else all of ours."""
        if rows:
            settings = ", ".join(f"{quoted(name)} = ?" for name in names or columns(type(rows[0])))
            values = map(attrgetter(*names, "fid"), rows) if names else ((*values_of(row), row.fid) for row in rows)
            self._db.executemany(f"UPDATE {rows[0].table} SET {settings} WHERE fid = ?", values)  # nosec B608

    def change(self, kind: type[Row], changes: dict[str, object], **conditions: object) -> None:
        where, values = _where(kind, conditions)
        settings = ", ".join(f"{quoted(name)} = ?" for name in changes)
        self._db.execute(f"UPDATE {kind.table} SET {settings} {where}", [*changes.values(), *values])  # nosec B608

    def delete(self, kind: type[Row], **conditions: object) -> None:
        where, values = _where(kind, conditions)
        self._db.execute(f"DELETE FROM {kind.table} {where}", values)  # nosec B608

    def set_other_columns(self, kind: type[Row], wanted: dict[str, str]) -> None:
        """Gives a layer these copied columns, and takes away those copied before. Its rows must then be replaced."""
        copied, present = json.loads(self.settings().copied), self.other_columns(kind)
        for name in copied.get(kind.table, ()):
            if name in present and present[name] != wanted.get(name):
                self.drop_column(kind, name)
        remaining = set(map(str.lower, self.other_columns(kind)))
        self.package.add_columns(
            kind.table, {name: own for name, own in wanted.items() if name.lower() not in remaining}
        )
        self.change(Settings, {"copied": json.dumps(copied | {kind.table: list(wanted)})})

    def replace_hazards(self, frame: FrameRow, hazards: list[HazardRow]) -> None:
        first = frame.fid * HAZARD_IDS
        self._db.execute("DELETE FROM hazards WHERE fid BETWEEN ? AND ?", (first, first + HAZARD_IDS - 1))
        for fid, hazard in enumerate(hazards[:HAZARD_IDS], first):
            hazard.fid = fid
            self.add(hazard)

    def describe_layers(self, text: str) -> None:
        """QGIS shows this as each layer's abstract."""
        for kind in ROW_TYPES:
            if kind.geometry_type:
                self.package.update("gpkg_contents", "table_name", kind.table, {"description": text})


def values_of(row: Row) -> tuple[object, ...]:
    values = _getter(type(row))(row)[1:]
    return (*values, *row.severities) if row.has_hazards else values


@cached
def _getter(kind: type[Row]) -> Callable[[Row], tuple[object, ...]]:
    # With `fid` in front, even a table of one column gives a tuple.
    return attrgetter("fid", *plain_columns(kind))


def _where(kind: type[Row], conditions: dict[str, object]) -> tuple[str, list[object]]:
    tests, values = [], list[object]()
    for name, value in conditions.items():
        is_collection = isinstance(value, list | set | tuple)
        tests.append(
            f"{kind.table}.{quoted(name)} {'IN (SELECT value FROM json_each(?))' if is_collection else 'IS ?'}"
        )
        values.append(json.dumps(list(value)) if isinstance(value, list | set | tuple) else value)
    return (f"WHERE {' AND '.join(tests)}" if tests else ""), values
