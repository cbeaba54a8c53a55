"""The form of the Audit tab. It gives the algorithms their parameters, and remembers its values."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsProcessingFeatureSourceDefinition, QgsProject, QgsSettings
from qgis.gui import QgsFieldComboBox, QgsFileWidget, QgsMapLayerComboBox
from qgis.PyQt.QtWidgets import QCheckBox, QMessageBox, QWidget

from ..declarations import PROFILES, SERVICES
from ..layers import file_of, table_of
from ..options import ON_SERVER, SERVICE_AT, SOURCES, Kind, Option, source_names, survey_options
from ..words import tr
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

FORM_SETTING = "egarsa/form"
NONE = -1


class AuditForm:
    def __init__(self) -> None:
        self.layer = narrow(QgsMapLayerComboBox())
        self.layer.setFilters(Qgis.LayerFilter.LineLayer)
        self.selected = QCheckBox(tr("Selected only"))
        self.about_model = Text()
        self.terms: QMessageBox | None = None
        self.options = {option.name: option for option in survey_options()}
        # Each option's kind decides its widget's class.
        widgets: dict[str, Any] = {name: _widget(option) for name, option in self.options.items()}
        self.columns = {name: box for name, box in widgets.items() if self.options[name].kind is Kind.FIELD}
        self.fields = fields = {name: widget for name, widget in widgets.items() if name not in self.columns}
        basic: list[tuple[str, QWidget]] = [(tr("Roads"), row(self.layer, self.selected))]
        advanced: list[tuple[str, QWidget]] = []
        for name, option in self.options.items():
            if option.kind is Kind.OUTPUT:
                basic.append(("", self.about_model))
            # A check box carries its own label.
            label = "" if option.kind is Kind.SWITCH else option.short_label or option.label
            (advanced if option.advanced else basic).append((label, widgets[name]))
        self.forms = [Form(*basic), Form(*advanced)]
        self.widget = column(self.forms[0], folded(tr("More options"), "audit", self.forms[1]))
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
        self.fill({name: value_of(_widget(self.options[name])) for name in self.fields})

    def remember(self) -> None:
        # Dropping answers is asked for each time.
        values = {
            name: value_of(field) for name, field in self.fields.items() if name not in (*self.key_names(), "OVERWRITE")
        }
        self.remembered = {**values, **{name: box.currentField() for name, box in self.columns.items()}}
        QgsSettings().setValue(FORM_SETTING, json.dumps(self.remembered))

    def parameters(self) -> dict[str, Any]:
        values = {name: value_of(field) for name, field in self.fields.items() if name not in self._idle()}
        values.update({name: box.currentField() for name, box in self.columns.items()})
        values = {
            name: value for name, value in values.items() if value != "" and not (name in SOURCES and value == NONE)
        }
        for name in [name for name, value in values.items() if self.options[name].kind is Kind.NUMBER and not value]:
            if self.options[name].default is None:
                del values[name]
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

    def key_names(self) -> list[str]:
        return [name for name, option in self.options.items() if option.kind is Kind.KEY]

    def _chosen(self) -> set[int | str]:
        return {value_of(self.fields[name]) for name in (*SOURCES, "DEVICE")}

    def _idle(self) -> list[str]:
        """Returns the fields that do not apply to the chosen imagery and device."""
        chosen = self._chosen()
        return [
            name for name, option in self.options.items() if option.needed_for and chosen.isdisjoint(option.needed_for)
        ]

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
        for name in (SERVICE_AT[index] for index in SERVICE_AT.keys() & self._chosen()):
            if (
                SERVICES[name]["terms"]
                and not self.terms
                and not QgsSettings().value(_terms_setting(name), False, type=bool)
            ):
                self._show_terms(name)

    def _show_terms(self, name: str) -> None:
        service = SERVICES[name]

        def answered(answer: int) -> None:
            accepted = answer == QMessageBox.StandardButton.Ok
            QgsSettings().setValue(_terms_setting(name), accepted)
            for box in (self.fields[source] for source in SOURCES):
                if not accepted and value_of(box) == service["processing_index"]:
                    box.setCurrentIndex(0)
            self.terms = None

        buttons = QMessageBox.StandardButton.Ok | QMessageBox.StandardButton.Cancel
        title = tr("The terms of {0}").format(service["title"])
        self.terms = QMessageBox(QMessageBox.Icon.Warning, title, tr(service["terms"]), buttons, self.widget)
        self.terms.button(QMessageBox.StandardButton.Ok).setText(tr("I have that right"))
        self.terms.setDefaultButton(QMessageBox.StandardButton.Cancel)
        self.terms.finished.connect(answered)
        self.terms.open()


def describe_model(model: str) -> str:
    path = Path(model) if model.endswith(".json") else Path(model, "profile.json")
    try:
        profile = PROFILES.get(model) or json.loads(path.read_text("utf-8-sig"))
        return f"{profile['scope']} {profile['quality']}"
    except (OSError, ValueError, KeyError, TypeError):
        return tr(
            "Nothing here records what this model was made for, or how well it does. Its answers may be nonsense."
        )


def _terms_setting(service: str) -> str:
    return f"egarsa/terms_accepted/{service}"


def _widget(option: Option) -> QWidget:
    kind = option.kind
    if kind is Kind.KEY:
        return KeyField(option.name, option.label)
    if kind is Kind.FIELD:
        box = narrow(QgsFieldComboBox())
        box.setAllowEmptyFieldName(True)
        return box
    if kind is Kind.NUMBER:
        least, most, decimals = option.bounds
        box = number(option.default or 0, least, most, option.hint, decimals)
        if option.default is None:
            box.setSpecialValueText(tr("Not set"))
        return box
    if kind is Kind.SWITCH:
        return QCheckBox(option.label)
    if kind is Kind.IMAGERY:
        nothing = [(tr("Nothing else"), NONE)] if option.default is None else []
        return choice(*nothing, *((name, index) for index, name in source_names().items()))
    if kind is Kind.TEXT:
        widget = choice(*option.choices) if option.choices else line(option.hint)
    else:
        modes = {Kind.FOLDER: QgsFileWidget.StorageMode.GetDirectory, Kind.OUTPUT: QgsFileWidget.StorageMode.SaveFile}
        widget = file_field(modes.get(kind, QgsFileWidget.StorageMode.GetFile), option.hint)
    set_value(widget, option.default or "")
    return widget
