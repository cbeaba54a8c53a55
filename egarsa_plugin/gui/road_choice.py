"""The road layer to audit, with its selection and its fields. Each layer's choices are remembered apart."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from qgis.core import Qgis, QgsMapLayer, QgsProcessingFeatureSourceDefinition, QgsProject, QgsSettings
from qgis.gui import QgsFieldComboBox, QgsMapLayerComboBox
from qgis.PyQt.QtWidgets import QCheckBox

from ..layers import file_of, source_parts, table_of
from ..words import tr
from .widgets import narrow

# The choices of each layer that was planned or audited, the latest last. A crash loses a project, and keeps these.
SETTING = "egarsa/roads"
# A layer is stored with its filter and without, so this is fifty layers.
MOST_REMEMBERED = 100
SELECTED, SOURCE = "selected", "source"


class RoadChoice:
    def __init__(self, field_options: list[str]) -> None:
        self.layer = narrow(QgsMapLayerComboBox())
        self.layer.setFilters(Qgis.LayerFilter.LineLayer)
        self.selected = QCheckBox(tr("Selected only"))
        self.columns = {name: narrow(QgsFieldComboBox()) for name in field_options}
        for box in self.columns.values():
            box.setAllowEmptyFieldName(True)
        self.choices: dict[str, dict[str, Any]] = _stored()
        # The key and the id of the layer whose choices the widgets hold. Two filters on one file share a key.
        self.shown = self.shown_id = ""
        self.is_users_choice = False
        self.layer.activated.connect(self._note_users_choice)
        self.layer.layerChanged.connect(self._show_choices)
        self.layer.model().rowsInserted.connect(lambda _, first, last: self._choose_last_roads(range(first, last + 1)))
        # When the chosen layer is removed and the next one takes its row, QGIS reports no change of layer.
        self.layer.model().rowsRemoved.connect(self._show_choices)
        self.hide_result_layers()
        self._show_choices()
        self._choose_last_roads(range(self.layer.count()))

    def parameters(self) -> dict[str, Any]:
        layer = self.layer.currentLayer()
        source = layer and QgsProcessingFeatureSourceDefinition(layer.id(), self.selected.isChecked())
        return {"INPUT": source, **{name: field for name, box in self.columns.items() if (field := box.currentField())}}

    def fault(self) -> str | None:
        if (layer := self.layer.currentLayer()) is None:
            return tr("Add a line layer of roads to the project.")
        return tr("No road is selected.") if self.selected.isChecked() and not layer.selectedFeatureCount() else None

    def remember(self) -> None:
        source = _hash(self.layer.currentLayer().source())
        others = [item for item in _stored().items() if item[0] not in (source, self.shown)][2 - MOST_REMEMBERED :]
        own = {**self._chosen(), SOURCE: source}
        QgsSettings().setValue(SETTING, json.dumps({**dict(others), source: own, self.shown: own}))

    def hide_result_layers(self) -> None:
        """An audit's own lines are no roads to audit."""
        self.layer.setExceptedLayerList(
            [
                layer
                for layer in QgsProject.instance().mapLayers().values()
                if table_of(layer) in ("segments", "stretches", "roads")
                and file_of(layer)
                and layer.fields().indexOf("model_note") >= 0
            ]
        )

    def _note_users_choice(self) -> None:
        self.is_users_choice = True

    def _choose_last_roads(self, rows: range) -> None:
        """After a restart, a run must go on with the same roads. Two districts may be filters on one file."""
        if self.is_users_choice:
            return
        key, last = next(reversed(_stored().items()), ("", {}))
        for layer in filter(None, map(self.layer.layer, rows)):
            if _hash(layer.source()) == last.get(SOURCE) or _key(layer) == key != self.shown:
                self.layer.setLayer(layer)

    def _chosen(self) -> dict[str, Any]:
        return {SELECTED: self.selected.isChecked(), **{name: box.currentField() for name, box in self.columns.items()}}

    def _show_choices(self, *_: object) -> None:
        # A layer that is being removed has already left the boxes.
        if all(box.layer() and box.count() > 1 for box in self.columns.values()):
            self.choices[self.shown] = self.choices[self.shown_id] = self._chosen()
        layer = self.layer.currentLayer()
        self.is_users_choice &= bool(layer) and QgsProject.instance().mapLayer(self.shown_id) is not None
        self.shown, self.shown_id = (_key(layer), layer.id()) if layer else ("", "")
        names = (self.shown_id, _hash(layer.source()), self.shown) if layer else ()
        known = next(filter(None, map(self.choices.get, names)), None)
        # Another district's layer often has the same fields as the last one.
        own = known or {**next(reversed(_stored().values()), {}), SELECTED: False}
        self.selected.setChecked(own[SELECTED])
        for name, box in self.columns.items():
            box.setLayer(layer)
            box.setField(own.get(name, ""))


def _stored() -> dict[str, dict[str, Any]]:
    return json.loads(QgsSettings().value(SETTING, "{}"))


def _key(layer: QgsMapLayer) -> str:
    """It is the same for a layer with any filter."""
    parts = sorted(item for item in source_parts(layer).items() if item[1] and item[0] not in ("subset", "sql"))
    return _hash(repr(parts or layer.source()))


def _hash(source: str) -> str:
    """A source can hold a password, so it is not stored itself."""
    return hashlib.sha256(source.encode()).hexdigest()[:16]
