"""The fields of the Audit tab, as the algorithms' parameters. They are remembered."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsProcessingFeatureSourceDefinition, QgsProject, QgsSettings
from qgis.gui import QgsFieldComboBox, QgsFileWidget, QgsMapLayerComboBox
from qgis.PyQt.QtWidgets import QCheckBox, QComboBox, QMessageBox, QWidget

from ..algorithms.parameters import (
    CREDENTIALS,
    FOLDER,
    MAPILLARY,
    PANORAMAX,
    SOURCES,
    STREET_VIEW,
    TABLE,
    VIDEO,
    source_names,
    video_filter,
)
from ..installer.home import PLUGIN
from ..layers import file_of, table_of
from ..words import street_view_terms, tr
from .widgets import (
    Form,
    KeyField,
    Text,
    choice,
    column,
    file_field,
    folded,
    line,
    narrow,
    number,
    row,
    set_value,
    value_of,
)

FORM_SETTING, TERMS_SETTING = "egarsa/form", "egarsa/street_view_terms_accepted"
NONE = -1
# The fields that only a source needs.
NEEDS = {
    FOLDER: ["PHOTO_FOLDER"],
    TABLE: ["PHOTO_TABLE"],
    VIDEO: ["VIDEO", "GPX", "TIME_ZONE", "TIME_OFFSET", "VIDEO_START"],
    MAPILLARY: ["MAPILLARY_TOKEN"],
    STREET_VIEW: ["STREETVIEW_KEY", "STREETVIEW_SECRET", "BUDGET"],
}
SERVER_NEEDS = ["SERVER", "SERVER_KEY", "PROFILE"]
ON_SERVER = "server"


class AuditForm:
    def __init__(self) -> None:
        self.layer = narrow(QgsMapLayerComboBox())
        self.layer.setFilters(Qgis.LayerFilter.LineLayer)
        self.selected = QCheckBox(tr("Selected only"))
        self.columns = {"ROAD_FIELD": narrow(QgsFieldComboBox()), "START_FIELD": narrow(QgsFieldComboBox())}
        self.about_model = Text()
        self.terms: QMessageBox | None = None
        self.fields = fields = _fields()
        self.forms = [
            Form(
                (tr("Roads"), row(self.layer, self.selected)),
                (tr("Road id"), self.columns["ROAD_FIELD"]),
                *self._rows(
                    IMAGERY=tr("Imagery"),
                    IMAGERY_2=tr("Gaps from"),
                    PHOTO_FOLDER=tr("Photos"),
                    PHOTO_TABLE=tr("Table"),
                    VIDEO=tr("Video"),
                ),
                *self._rows(MAPILLARY_TOKEN=tr("Mapillary token"), STREETVIEW_KEY=tr("Street View key")),
                *self._rows(MODEL=tr("Model"), DEVICE=tr("Runs on"), SERVER=tr("Server")),
                ("", self.about_model),
                *self._rows(OUTPUT=tr("Results")),
            ),
            Form(
                (tr("Start chainage"), self.columns["START_FIELD"]),
                *self._rows(
                    JOIN="",
                    REVERSE="",
                    SPACING=tr("Station every"),
                    SEGMENT=tr("Segment length"),
                    MAX_OFFSET=tr("Farthest camera"),
                ),
                *self._rows(IMAGERY_3=tr("Last gaps from"), SINCE=tr("Oldest date"), BOTH_DIRECTIONS=""),
                *self._rows(
                    GPX=tr("GPX track"),
                    TIME_ZONE=tr("Camera's zone"),
                    TIME_OFFSET=tr("Clock offset"),
                    VIDEO_START=tr("Video start"),
                ),
                *self._rows(BUDGET=tr("Most images billed"), STREETVIEW_SECRET=tr("Signing secret")),
                *self._rows(
                    SERVER_KEY=tr("Server key"),
                    PROFILE=tr("Served profile"),
                    PROMPT=tr("Instruction file"),
                    OPERATING_POINT="",
                    OVERWRITE="",
                ),
            ),
        ]
        self.widget = column(self.forms[0], folded(tr("More options"), "audit", self.forms[1]))
        for box in self.columns.values():
            box.setAllowEmptyFieldName(True)
        self.remembered = json.loads(QgsSettings().value(FORM_SETTING, "{}"))
        self.fill({name: value for name, value in self.remembered.items() if name in fields})
        self.layer.layerChanged.connect(self._layer_changed)
        for name in (*SOURCES, "DEVICE"):
            fields[name].currentIndexChanged.connect(self._show_what_applies)
        for name in ("MODEL", "PROFILE"):
            fields[name].textChanged.connect(self._show_what_applies)
        self._layer_changed()
        self._show_what_applies()

    def fill(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            set_value(self.fields[name], value)

    def reset(self) -> None:
        self.fill({name: value_of(field) for name, field in _fields().items()})

    def remember(self) -> None:
        # Dropping answers is asked for each time.
        values = {
            name: value_of(field) for name, field in self.fields.items() if name not in (*CREDENTIALS, "OVERWRITE")
        }
        self.remembered = {**values, **{name: box.currentField() for name, box in self.columns.items()}}
        QgsSettings().setValue(FORM_SETTING, json.dumps(self.remembered))

    def parameters(self) -> dict[str, Any]:
        values = {name: value_of(field) for name, field in self.fields.items() if name not in self._idle()}
        values.update({name: box.currentField() for name, box in self.columns.items()})
        values = {
            name: value for name, value in values.items() if value != "" and not (name in SOURCES and value == NONE)
        }
        if values["DEVICE"] == ON_SERVER:
            del values["DEVICE"]
        layer = self.layer.currentLayer()
        return {
            **values,
            "INPUT": layer and QgsProcessingFeatureSourceDefinition(layer.id(), self.selected.isChecked()),
        }

    def fault(self) -> str | None:
        layer, values = self.layer.currentLayer(), self.parameters()
        if layer is None:
            return tr("Add a line layer of roads to the project.")
        if self.selected.isChecked() and not layer.selectedFeatureCount():
            return tr("No road is selected.")
        if not Path(values.get("OUTPUT", "")).is_absolute():
            return tr("Choose a results file.")
        if "DEVICE" not in values and "SERVER" not in values:
            return tr("Give the model server's address.")
        return None

    def hide_result_layers(self) -> None:
        """An audit's own lines are no roads to audit."""
        layers = QgsProject.instance().mapLayers().values()
        ours = [
            x
            for x in layers
            if table_of(x) in ("segments", "stretches", "roads")
            and file_of(x)
            and x.fields().indexOf("model_note") >= 0
        ]
        self.layer.setExceptedLayerList(ours)

    def _rows(self, **labels: str) -> list[tuple[str, QWidget]]:
        return [(label, self.fields[name]) for name, label in labels.items()]

    def _idle(self) -> list[str]:
        chosen = {value_of(self.fields[name]) for name in SOURCES}
        idle = [name for source, names in NEEDS.items() if source not in chosen for name in names]
        return idle + (SERVER_NEEDS if value_of(self.fields["DEVICE"]) != ON_SERVER else [])

    def _layer_changed(self, *_: object) -> None:
        for name, box in self.columns.items():
            box.setLayer(self.layer.currentLayer())
            box.setField(self.remembered.get(name, ""))

    def _show_what_applies(self, *_: object) -> None:
        idle = self._idle()
        for name, field in self.fields.items():
            field.parent().show_row(field, name not in idle)
        self.about_model.say(
            describe_model(
                ("PROFILE" not in idle and value_of(self.fields["PROFILE"])) or value_of(self.fields["MODEL"])
            )
        )
        if "STREETVIEW_KEY" not in idle and not self.terms and not QgsSettings().value(TERMS_SETTING, False, type=bool):
            self._show_terms()

    def _show_terms(self) -> None:
        def answered(answer: int) -> None:
            accepted = answer == QMessageBox.StandardButton.Ok
            QgsSettings().setValue(TERMS_SETTING, accepted)
            for box in (self.fields[name] for name in SOURCES):
                if not accepted and value_of(box) == STREET_VIEW:
                    box.setCurrentIndex(0)
            self.terms = None

        buttons = QMessageBox.StandardButton.Ok | QMessageBox.StandardButton.Cancel
        self.terms = QMessageBox(
            QMessageBox.Icon.Warning, tr("Street View's terms"), street_view_terms(), buttons, self.widget
        )
        self.terms.button(QMessageBox.StandardButton.Ok).setText(tr("I have that right"))
        self.terms.setDefaultButton(QMessageBox.StandardButton.Cancel)
        self.terms.finished.connect(answered)
        self.terms.open()


def describe_model(model: str) -> str:
    built_in = PLUGIN / "engine-source" / "engine" / "egarsa" / "model" / "profiles" / f"{model}.json"
    for path in (built_in, Path(model, "profile.json"), Path(model)):
        try:
            profile = json.loads(path.read_text("utf-8-sig")) if path.suffix == ".json" else {}
            return f"{profile['scope']} {profile['quality']}"
        except (OSError, ValueError, KeyError, TypeError):
            continue
    return tr("Nothing here records what this model was made for, or how well it does. Its answers may be nonsense.")


def _fields() -> dict[str, QWidget]:
    def sources(optional: bool) -> QComboBox:
        order = (FOLDER, TABLE, VIDEO, MAPILLARY, PANORAMAX, STREET_VIEW)
        return choice(*[(tr("Nothing else"), NONE)] * optional, *((source_names()[source], source) for source in order))

    model, output = (
        line(tr("Name, folder or hub id")),
        file_field(QgsFileWidget.StorageMode.SaveFile, "GeoPackage (*.gpkg)"),
    )
    model.setText("eg-arsa")
    output.setFilePath(str(Path.home() / "road-audit.gpkg"))
    starts = [
        (tr("Work it out"), ""),
        (tr("At the file's time"), "stamp"),
        (tr("Ends at the file's time"), "end"),
        (tr("With the track"), "track"),
    ]
    return {
        **{name: sources(name != "IMAGERY") for name in SOURCES},
        "PHOTO_FOLDER": file_field(QgsFileWidget.StorageMode.GetDirectory),
        "PHOTO_TABLE": file_field(
            kinds=tr("Tables and point layers") + " (*.csv *.tsv *.txt *.xlsx *.gpkg *.shp *.geojson)"
        ),
        "VIDEO": file_field(kinds=video_filter()),
        "MAPILLARY_TOKEN": KeyField("mapillary", tr("Mapillary token")),
        "STREETVIEW_KEY": KeyField("streetview", tr("Street View key")),
        "STREETVIEW_SECRET": KeyField("signing", tr("Street View signing secret")),
        "SERVER_KEY": KeyField("server", tr("Model server key")),
        "MODEL": model,
        "DEVICE": choice(
            (tr("This computer's GPU"), "cuda"),
            (tr("Its second GPU"), "cuda:1"),
            (tr("Its CPU, far slower"), "cpu"),
            (tr("A model server"), ON_SERVER),
        ),
        "SERVER": line("http://localhost:8000/v1"),
        "OUTPUT": output,
        "JOIN": QCheckBox(tr("Join pieces that have no road id")),
        "REVERSE": QCheckBox(tr("Reverse the chainage")),
        "SPACING": number(50, 1, 100_000, " m"),
        "SEGMENT": number(100, 1, 100_000, " m"),
        "MAX_OFFSET": number(25, 1, 1000, " m"),
        "SINCE": line("2022-06-30"),
        "BOTH_DIRECTIONS": QCheckBox(tr("Audit both directions")),
        "GPX": file_field(kinds="GPX (*.gpx *.GPX)"),
        "TIME_ZONE": line("+06:00"),
        "TIME_OFFSET": number(0, -1e8, 1e8, " s", 1),
        "VIDEO_START": choice(*starts),
        "BUDGET": number(10_000, 0, 1e7),
        "PROFILE": line(tr("Name or folder")),
        "PROMPT": file_field(),
        "OPERATING_POINT": QCheckBox(tr("Apply the model's operating point")),
        "OVERWRITE": QCheckBox(tr("Drop answers that are no longer used")),
    }
