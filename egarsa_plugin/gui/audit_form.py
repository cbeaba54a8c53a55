"""The form of the Audit tab. It gives the algorithms their parameters, and remembers its values."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from qgis.core import QgsSettings
from qgis.gui import QgsFileWidget
from qgis.PyQt.QtWidgets import QCheckBox, QMessageBox, QWidget

from ..declarations import PROFILES, SERVICES
from ..options import ON_SERVER, SERVICE_AT, SOURCES, Kind, Option, source_names, survey_options
from ..words import tr
from .road_choice import RoadChoice
from .widgets import (
    Form,
    KeyField,
    Text,
    choice,
    column,
    file_field,
    folded,
    line,
    number,
    row,
    set_value,
    value_of,
)

FORM_SETTING = "egarsa/form"
NONE = -1


class AuditForm:
    def __init__(self) -> None:
        self.about_model = Text()
        self.terms: QMessageBox | None = None
        self.options = {option.name: option for option in survey_options()}
        self.roads = roads = RoadChoice([name for name, option in self.options.items() if option.kind is Kind.FIELD])
        # Each option's kind decides its widget's class.
        fields: dict[str, Any] = {name: _widget(own) for name, own in self.options.items() if name not in roads.columns}
        self.fields, widgets = fields, {**fields, **roads.columns}
        basic: list[tuple[str, QWidget]] = [(tr("Roads"), row(roads.layer, roads.selected))]
        advanced: list[tuple[str, QWidget]] = []
        for name, option in self.options.items():
            if option.kind is Kind.OUTPUT:
                basic.append(("", self.about_model))
            # A check box carries its own label.
            label = "" if option.kind is Kind.SWITCH else option.short_label or option.label
            (advanced if option.advanced else basic).append((label, widgets[name]))
        self.forms = [Form(*basic), Form(*advanced)]
        self.widget = column(self.forms[0], folded(tr("More options"), "audit", self.forms[1]))
        remembered = json.loads(QgsSettings().value(FORM_SETTING, "{}"))
        self.fill({name: value for name, value in remembered.items() if name in fields})
        for name in (*SOURCES, "DEVICE"):
            fields[name].currentIndexChanged.connect(self._show_what_applies)
        for name in ("MODEL", "PROFILE"):
            fields[name].textChanged.connect(self._show_what_applies)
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
        # QGIS's settings are not encrypted, and an address can hold a password.
        values["SERVER"] = re.sub(r"(?<=//)[^/]*@", "", values["SERVER"])
        QgsSettings().setValue(FORM_SETTING, json.dumps(values))
        self.roads.remember()

    def parameters(self) -> dict[str, Any]:
        values = {name: value_of(field) for name, field in self.fields.items() if name not in self._idle()}
        values = {
            name: value for name, value in values.items() if value != "" and not (name in SOURCES and value == NONE)
        }
        for name in [name for name, value in values.items() if self.options[name].kind is Kind.NUMBER and not value]:
            if self.options[name].default is None:
                del values[name]
        if values["DEVICE"] == ON_SERVER:
            del values["DEVICE"]
        return {**values, **self.roads.parameters()}

    def fault(self) -> str | None:
        if fault := self.roads.fault():
            return fault
        values = self.parameters()
        if not Path(values.get("OUTPUT", "")).is_absolute():
            return tr("Choose a results file.")
        if "DEVICE" not in values and "SERVER" not in values:
            return tr("Give the model server's address.")
        return None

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
