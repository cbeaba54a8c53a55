"""Reading a results file. The plugin never writes to one: the engine does."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsExpression,
    QgsFeatureRequest,
    QgsGeometry,
    QgsPointXY,
    QgsProcessingException,
    QgsRectangle,
    QgsVariantUtils,
    QgsVectorLayer,
)

from .declarations import FORMAT_VERSION
from .words import tr

Row = dict[str, Any]


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.layers: dict[str, QgsVectorLayer] = {}
        if not self.path.is_file() or not all(self.layer(table).isValid() for table in ("answers", "runs")):
            raise QgsProcessingException(tr("{0} is not a results file of EG-ARSA.").format(path))
        if self.settings()["format_version"] > FORMAT_VERSION:
            raise QgsProcessingException(tr("{0} was written by a newer EG-ARSA. Upgrade the plugin.").format(path))

    def layer(self, table: str) -> QgsVectorLayer:
        if table not in self.layers:
            options = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
            self.layers[table] = QgsVectorLayer(f"{self.path}|layername={table}", table, "ogr", options)
        return self.layers[table]

    def reload(self) -> None:
        for layer in self.layers.values():
            layer.reload()
            layer.updateFields()

    def settings(self) -> Row:
        """Format 1 hides this table from QGIS."""
        if not self.layer("egarsa").isValid():
            del self.layers["egarsa"]
            return {"format_version": 1}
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
        layer, request = self.layer(table), QgsFeatureRequest()
        request.setFlags(Qgis.FeatureRequestFlag.NoGeometry)
        if equal:
            request.setFilterExpression(" AND ".join(_condition(*item) for item in equal.items()))
        places = {name: layer.fields().indexOf(name) for name in (*(fields or layer.fields().names()), *equal)}
        if missing := [name for name, place in places.items() if place < 0]:
            raise QgsProcessingException(
                tr("The layer {0} of {1} has no field {2}.").format(table, self.path, missing[0])
            )
        # QGIS is slow to hand a value to Python, a null most of all, so only the wanted ones are fetched.
        request.setSubsetOfAttributes(list(places.values()))
        return [
            {"fid": feature.id(), **{name: _plain(feature.attribute(place)) for name, place in places.items()}}
            for feature in sorted(layer.getFeatures(request), key=lambda feature: feature.id())
        ]

    def row(self, table: str, **equal: object) -> Row | None:
        return next(iter(self.rows(table, None, **equal)), None)

    def geometry(self, table: str, row: Row) -> QgsGeometry:
        return self.layer(table).getFeature(row["fid"]).geometry()

    def frame_near(self, point: QgsPointXY, around: QgsRectangle) -> Row | None:
        """The nearest frame within the rectangle; failing that, the worst or first frame of the nearest segment."""
        here = QgsGeometry.fromPointXY(point)
        for table in ("frames", "segments"):
            request = QgsFeatureRequest(around).setFlags(Qgis.FeatureRequestFlag.ExactIntersect)
            found = min(self.layer(table).getFeatures(request), key=lambda f: f.geometry().distance(here), default=None)
            if found is not None:
                key = "frame_id" if _plain(found["frame_id"]) else "segment_id"
                return self.row("frames", **{key: found[key]})
        return None


def _condition(field: str, value: object) -> str:
    if isinstance(value, list):
        return (
            f"{QgsExpression.quotedColumnRef(field)} IN ({', '.join(map(QgsExpression.quotedValue, value)) or 'NULL'})"
        )
    return QgsExpression.createFieldEqualityExpression(field, value)


def _plain(value: Any) -> Any:
    return value if isinstance(value, (str, int, float)) or not QgsVariantUtils.isNull(value) else None
