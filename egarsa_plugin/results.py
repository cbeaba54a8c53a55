"""Reading a results file. The plugin never writes to one: the engine does."""

from __future__ import annotations

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from qgis.core import (
    Qgis,
    QgsFeatureRequest,
    QgsGeometry,
    QgsPointXY,
    QgsProcessingException,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QByteArray

from .declarations import FORMAT_VERSION
from .words import tr

Row = dict[str, Any]

# The header before a GeoPackage geometry's WKB has one of these lengths, by the kind of its envelope.
HEADER_BYTES = (8, 40, 56, 56, 72)


class Unreadable(QgsProcessingException):
    """The file is damaged or out of reach, as on a share that has dropped."""


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.layers: dict[str, QgsVectorLayer] = {}
        is_package = self.path.suffix.lower() == ".gpkg" and self.path.is_file()
        if not (is_package and all(self._columns(table) for table in ("answers", "runs", "egarsa"))):
            raise QgsProcessingException(tr("{0} is not a results file of EG-ARSA.").format(path))
        if self.settings()["format_version"] > FORMAT_VERSION:
            raise QgsProcessingException(tr("{0} was written by a newer EG-ARSA. Upgrade the plugin.").format(path))

    def layer(self, table: str) -> QgsVectorLayer:
        if table not in self.layers or not self.layers[table].isValid():
            options = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
            self.layers[table] = QgsVectorLayer(f"{self.path}|layername={table}", table, "ogr", options)
        return self.layers[table]

    def reload(self) -> None:
        for layer in self.layers.values():
            layer.reload()
            layer.updateFields()

    def settings(self) -> Row:
        return self.rows("egarsa")[0]

    def overview(self) -> Row:
        """The figures of the whole audit, as the engine last worked them out."""
        return json.loads(self.settings()["overview"])

    def contexts(self) -> list[str]:
        return [row["name"] for row in self.rows("contexts", ["name"])]

    def last_run(self) -> Row | None:
        return next(reversed(self.rows("runs")), None)

    def is_old(self) -> bool:
        return self.settings()["format_version"] < FORMAT_VERSION

    def own_fields(self) -> list[str]:
        """The road layer's, which the segments carry. Ours are those that have an alias in the stored style."""
        styled = QgsVectorLayer(f"{self.path}|layername=segments")
        # The user may have saved a style that gives one of theirs an alias too.
        theirs = {*json.loads(self.settings()["copied"]).get("segments", ()), *self.contexts()}
        return [f.name() for f in styled.fields() if f.name() in theirs or (not f.alias() and f.name() != "fid")]

    def rows(self, table: str, fields: list[str] | None = None, **equal: object) -> list[Row]:
        """In the file's order, which is along the roads. A condition's list allows any of its values."""
        columns = self._columns(table)
        names = list(dict.fromkeys(["fid", *(fields or (name for name in columns if name != "geom")), *equal]))
        if missing := [name for name in names[1:] if name not in columns]:
            raise QgsProcessingException(
                tr("The layer {0} of {1} has no field {2}.").format(table, self.path, missing[0])
            )
        allowed = {name: value if isinstance(value, list) else [value] for name, value in equal.items()}
        tests = [f"{_quoted(name)} IN ({', '.join('?' * len(values))})" for name, values in allowed.items()]
        listed, where = ", ".join(["rowid", *map(_quoted, names[1:])]), " AND ".join(tests) or "1"
        sql = f"SELECT {listed} FROM {_quoted(table)} WHERE {where} ORDER BY rowid"  # nosec B608 - names are quoted
        found = self._query(sql, [value for values in allowed.values() for value in values])
        return [dict(zip(names, row)) for row in found]

    def row(self, table: str, **equal: object) -> Row | None:
        """It is None while the file is out of reach too. An error would leave a window halfway between two frames."""
        with suppress(Unreadable):
            return next(iter(self.rows(table, None, **equal)), None)
        return None

    def geometry(self, table: str, row: Row) -> QgsGeometry:
        geometry = QgsGeometry()
        with suppress(Unreadable):
            for blob in filter(None, (own["geom"] for own in self.rows(table, ["geom"], fid=row["fid"]))):
                geometry.fromWkb(QByteArray(blob[HEADER_BYTES[blob[3] >> 1 & 7] :]))
        return geometry

    def first_frame(self) -> Row | None:
        return self.row("frames", fid=self._query("SELECT min(fid) FROM frames", [])[0][0])

    def frame_near(self, point: QgsPointXY, around: QgsRectangle) -> Row | None:
        """The nearest frame within the rectangle; failing that, the worst or first frame of the nearest segment."""
        here = QgsGeometry.fromPointXY(point)
        for table in ("frames", "segments"):
            request = QgsFeatureRequest(around).setFlags(Qgis.FeatureRequestFlag.ExactIntersect)
            found = min(self.layer(table).getFeatures(request), key=lambda f: f.geometry().distance(here), default=None)
            if found is not None:
                key = "frame_id" if found["frame_id"] else "segment_id"
                return self.row("frames", **{key: found[key]})
        return None

    def _columns(self, table: str) -> list[str]:
        return [name for (name,) in self._query("SELECT name FROM pragma_table_info(?)", [table])]

    def _query(self, sql: str, values: list[object]) -> list[tuple[Any, ...]]:
        """QGIS opens a GeoPackage without locks, and so finds no rows and no error while the engine writes to it.

        A connection that stayed open would keep the file in WAL mode.
        """
        # A file in WAL mode opens in a read-only folder only as immutable, which is safe if no writer has a log there.
        has_log = any(Path(f"{self.path}{suffix}").exists() for suffix in ("-wal", "-journal"))
        for options in ["mode=rw"] if has_log else ["mode=rw", "mode=ro&immutable=1"]:
            try:
                with closing(sqlite3.connect(f"file:{quote(str(self.path), safe='')}?{options}", uri=True)) as db:
                    return db.execute(sql, values).fetchall()
            except sqlite3.Error as error:
                cause = str(error)
        raise Unreadable(tr("{0} cannot be read: {1}.").format(self.path, cause))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
