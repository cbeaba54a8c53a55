"""A GeoPackage that can be written while QGIS reads it.

GDAL only creates the file. Replacing a layer through GDAL shows readers an empty table, and a kill can lose
it; so every later write is one SQLite transaction in WAL mode.
"""

import sqlite3
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import geopandas
import shapely

from egarsa.coordinates import WGS84

BUSY_TIMEOUT_S = 30
# "GP", version 0, little-endian with an envelope; the SRS id; then min x, max x, min y, max y.
_HEADER = struct.Struct("<2sBBi4d")
_ENVELOPE_FUNCTIONS = ("ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY")


def create(path: Path, geometry_types: dict[str, str]) -> None:
    """Empty WGS 84 layers, each with `fid`, `geom` and a spatial index."""
    for layer, kind in geometry_types.items():
        geopandas.GeoDataFrame(geometry=[], crs=WGS84).to_file(
            path, layer=layer, driver="GPKG", geometry_type=kind, VERSION="1.3"
        )


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class GeoPackage:
    def __init__(self, path: Path) -> None:
        self.db = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None)
        self.db.row_factory = sqlite3.Row
        # The spatial index's triggers call these.
        self.db.create_function("ST_IsEmpty", 1, lambda blob: blob[3] >> 4 & 1)
        for index, name in enumerate(_ENVELOPE_FUNCTIONS, 4):
            self.db.create_function(name, 1, lambda blob, index=index: _HEADER.unpack_from(blob)[index])
        self.written = False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if not self.written:
            self.db.execute("PRAGMA journal_mode = WAL")
            self.written = True
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def close(self) -> bool:
        """Whether the main file holds everything, so that a copy of it alone is whole."""
        try:
            if not self.written:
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

    def columns(self, table: str) -> dict[str, str]:
        return {row["name"]: row["type"] for row in self.db.execute(f"PRAGMA table_info({table})")}

    def add_columns(self, table: str, types: dict[str, str]) -> None:
        for name, kind in types.items():
            self.db.execute(f"ALTER TABLE {table} ADD COLUMN {quoted(name)} {kind}")

    def insert(self, table: str, rows: Iterable[dict[str, Any]]) -> int:
        """Returns the last row's `fid`."""
        last = 0
        for row in rows:
            sql = f"INSERT INTO {table} ({', '.join(map(quoted, row))}) VALUES ({', '.join('?' * len(row))})"
            last = self.db.execute(sql, _values(row)).lastrowid or 0
        return last

    def update(self, table: str, key: str, value: object, row: dict[str, Any]) -> None:
        changes = {name: cell for name, cell in row.items() if name != "geom"}
        settings = ", ".join(f"{quoted(name)} = ?" for name in changes)
        self.db.execute(f"UPDATE {table} SET {settings} WHERE {key} = ?", [*_values(changes), value])

    def describe(self, layer: str, description: str, geometries: list[shapely.Geometry]) -> None:
        bounds = dict(zip(("min_x", "min_y", "max_x", "max_y"), shapely.total_bounds(geometries), strict=True))
        self.update("gpkg_contents", "table_name", layer, bounds | {"description": description})


def geometry(blob: bytes) -> shapely.Geometry:
    # Another writer, such as QGIS, may store a shorter envelope or none.
    envelope = (0, 32, 48, 48, 64)[blob[3] >> 1 & 7]
    return shapely.from_wkb(blob[8 + envelope :])


def _values(row: dict[str, Any]) -> list[Any]:
    return [_blob(value) if name == "geom" else value for name, value in row.items()]


def _blob(geometry: shapely.Geometry) -> bytes:
    west, south, east, north = geometry.bounds
    return _HEADER.pack(b"GP", 0, 0b11, 4326, west, east, south, north) + shapely.to_wkb(geometry, byte_order=1)
