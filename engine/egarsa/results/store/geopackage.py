"""A GeoPackage that can be written while QGIS reads it.

GDAL only creates the file. Replacing a layer through GDAL shows readers an empty table, and a kill can lose
it; so every later write is one SQLite transaction in WAL mode.

Only our own table names and quoted column names are ever put into SQL. Values are always bound.
"""

import sqlite3
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from egarsa.results.store import spatial_index

DatabaseError = sqlite3.Error
BUSY_TIMEOUT_S = 30
CACHE_KIB = 64_000
VALUES_A_STATEMENT = 2000
# "GP", version 0, little-endian with an envelope; the SRS id; then min x, max x, min y, max y.
_HEADER = struct.Struct("<2sBBi4d")
_ENVELOPE_FUNCTIONS = ("ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY")


def create(path: Path, geometry_types: dict[str, str]) -> None:
    """Empty WGS 84 layers, each with `fid`, `geom` and a spatial index."""
    # This is imported here, because a review needs no GDAL and must be quick.
    from pyogrio import errors, raw

    try:
        for layer, kind in geometry_types.items():
            nothing = np.empty(0, object)
            raw.write(
                str(path),
                nothing,
                [],
                [],
                layer=layer,
                driver="GPKG",
                geometry_type=kind,
                crs="EPSG:4326",
                VERSION="1.3",
            )
    except (errors.DataSourceError, errors.DataLayerError) as error:
        raise sqlite3.OperationalError(str(error)) from error


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class GeoPackage:
    def __init__(self, path: Path | str, shared: bool = True) -> None:
        """A file that no one else can be reading yet is not `shared`, and is written without the log."""
        self.shared = shared
        self.db = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None)
        # The spatial index's triggers call these.
        self.db.create_function("ST_IsEmpty", 1, lambda blob: blob[3] >> 4 & 1)
        for index, name in enumerate(_ENVELOPE_FUNCTIONS, 4):
            self.db.create_function(name, 1, lambda blob, index=index: _HEADER.unpack_from(blob)[index])
        self.written = False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if not self.written:
            self.db.execute(f"PRAGMA journal_mode = {'WAL' if self.shared else 'DELETE'}")
            self.db.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
            self.written = True
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def close(self) -> bool:
        """Whether the main file holds everything, so that a copy of it alone is whole."""
        try:
            if not (self.written and self.shared):
                return True
            _, logged, moved = self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            # A file in WAL mode does not open on read-only media. A reader prevents the change, harmlessly.
            self.db.execute("PRAGMA busy_timeout = 0")
            with suppress(sqlite3.OperationalError):
                self.db.execute("PRAGMA journal_mode = DELETE")
            return logged == moved
        finally:
            self.db.close()

    def add_table(self, table: str, key: str = "fid") -> None:
        self.db.execute(f"CREATE TABLE {table} ({key} INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL)")
        self.db.execute(
            "INSERT INTO gpkg_contents (table_name, data_type, identifier, srs_id) VALUES (?, 'attributes', ?, 0)",
            (table, table),
        )

    def add_layer(self, table: str, geometry_type: str) -> None:
        """It gets no spatial index, so it suits few rows."""
        self.add_table(table)
        self.add_columns(table, {"geom": geometry_type.upper()})
        self.update("gpkg_contents", "table_name", table, {"data_type": "features", "srs_id": 4326})
        self.db.execute(
            "INSERT INTO gpkg_geometry_columns VALUES (?, 'geom', ?, 4326, 0, 0)", (table, geometry_type.upper())
        )

    def value(self, sql: str, *values: object) -> Any:
        """The first value that a query gives, or None."""
        return next(iter(self.db.execute(sql, values).fetchone() or ()), None)

    def columns(self, table: str) -> dict[str, str]:
        return dict(self.db.execute("SELECT name, type FROM pragma_table_info(?)", (table,)))

    def add_columns(self, table: str, types: dict[str, str]) -> None:
        for name, kind in types.items():
            self.db.execute(f"ALTER TABLE {table} ADD COLUMN {quoted(name)} {kind}")

    def insert(self, table: str, rows: Iterable[dict[str, Any]]) -> int:
        """Returns the last row's `fid`."""
        last = 0
        for row in rows:
            last = self.db.execute(_insertion(table, list(row)), list(row.values())).lastrowid or 0
        return last

    def unused_fid(self, table: str) -> int:
        """Returns an id above all that the table has ever had."""
        return (self.value("SELECT seq FROM sqlite_sequence WHERE name = ?", table) or 0) + 1

    def replace_all(
        self, layer: str, columns: Sequence[str], geometries: Any, rows: Iterable[Sequence[object]], first_fid: int = 1
    ) -> None:
        """Gives a layer these rows, numbered from `first_fid`."""
        # Its triggers and indexes are many times quicker to build afterwards.
        query = "SELECT type, name, sql FROM sqlite_master WHERE tbl_name = ? AND type != 'table' AND sql IS NOT NULL"
        helpers = self.db.execute(query, (layer,)).fetchall()
        for kind, name, _ in helpers:
            self.db.execute(f"DROP {kind} {quoted(name)}")
        self.db.execute(f"DELETE FROM {layer}")  # nosec B608
        bounds = shapely.bounds(geometries).reshape(-1, 4)
        numbered = enumerate(zip(_blobs(geometries, bounds), rows, strict=True), first_fid)
        values = ((fid, blob, *row) for fid, (blob, row) in numbered)
        names = ["fid", "geom", *columns]
        # Many rows go into one statement, which halves the time.
        while some := list(islice(values, max(1, VALUES_A_STATEMENT // len(names)))):
            self.db.execute(_insertion(layer, names, len(some)), list(chain.from_iterable(some)))
        if self.columns(f"rtree_{layer}_geom"):
            spatial_index.rebuild(self.db, f"rtree_{layer}_geom", bounds, first_fid)
        for _, _, sql in helpers:
            self.db.execute(sql)
        extent = [*bounds.min(axis=0)[:2].tolist(), *bounds.max(axis=0)[2:].tolist()] if len(bounds) else [None] * 4
        self.update(
            "gpkg_contents", "table_name", layer, dict(zip(("min_x", "min_y", "max_x", "max_y"), extent, strict=True))
        )
        self.update("gpkg_ogr_contents", "table_name", layer, {"feature_count": len(bounds)})

    def update(self, table: str, key: str, value: object, row: dict[str, Any]) -> None:
        settings = ", ".join(f"{quoted(name)} = ?" for name in row)
        self.db.execute(f"UPDATE {table} SET {settings} WHERE {key} = ?", [*row.values(), value])  # nosec B608


def read_geometries(blobs: Iterable[bytes]) -> Any:
    # Another writer, such as QGIS, may store a shorter envelope or none.
    envelope_bytes = (0, 32, 48, 48, 64)
    return shapely.from_wkb(np.array([blob[8 + envelope_bytes[blob[3] >> 1 & 7] :] for blob in blobs], dtype=object))


def _insertion(table: str, columns: Sequence[str], rows: int = 1) -> str:
    places = ", ".join([f"({', '.join('?' * len(columns))})"] * rows)
    return f"INSERT INTO {table} ({', '.join(map(quoted, columns))}) VALUES {places}"  # nosec B608


def _blobs(geometries: Any, bounds: np.ndarray) -> Iterator[bytes]:
    for start in range(0, len(geometries), 10_000):
        some = slice(start, start + 10_000)
        for (west, south, east, north), wkb in zip(
            bounds[some].tolist(), shapely.to_wkb(geometries[some], byte_order=1), strict=True
        ):
            yield _HEADER.pack(b"GP", 0, 0b11, 4326, west, east, south, north) + wkb
