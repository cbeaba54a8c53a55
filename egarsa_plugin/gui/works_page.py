"""The Works tab: the agency's own layers and rates, and what follows from them."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable

from qgis.core import Qgis, QgsVectorLayer
from qgis.gui import QgsFieldComboBox, QgsMapLayerComboBox
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QFileDialog, QGroupBox, QVBoxLayout, QWidget

from ..algorithms.follow_up import VERDICT_FILTER
from ..algorithms.planning import LAYER_FILTER, TABLE_FILTER, point_meanings
from ..declarations import DEFAULTS
from ..layers import STYLED_FOR
from ..words import against_crashes, tr
from .learn_box import LearnBox
from .session import Session
from .widgets import (
    Form,
    Text,
    ask_path,
    button,
    choice,
    column,
    file_field,
    fill_page,
    line,
    narrow,
    number,
    row,
    value_of,
)


class WorksPage(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.outcome = session, Text()
        self.rates, self.budget = file_field(kinds="(*.csv *.tsv *.xlsx)"), number(0, 0, 1e15, decimals=2)
        self.rates.lineEdit().setPlaceholderText(tr("Those that the audit keeps"))
        self.budget.setSpecialValueText(tr("None"))
        self.budget.setGroupSeparatorShown(True)
        self.layer, self.onto, self.field = (
            narrow(box()) for box in (QgsMapLayerComboBox, QgsMapLayerComboBox, QgsFieldComboBox)
        )
        self.layer.setFilters(Qgis.LayerFilter.VectorLayer)
        self.onto.setFilters(Qgis.LayerFilters(Qgis.LayerFilter.LineLayer | Qgis.LayerFilter.PolygonLayer))
        for box in (self.layer, self.onto):
            box.setAllowEmptyLayer(True)
            box.setLayer(None)
        self.field.setAllowEmptyFieldName(True)
        self.layer.layerChanged.connect(self.field.setLayer)
        self.name, self.within, self.by = line("crashes"), number(DEFAULTS["--within"], 0, 100_000, " m"), choice()
        self.points = choice((tr("Go by the name"), None), *((text, n) for n, text in enumerate(point_meanings())))
        self.learning = LearnBox(session)
        self.groups = column(
            _group(
                tr("Works and costs"),
                Form((tr("Rates"), self.rates), (tr("Budget"), self.budget)),
                row(button(tr("New rates sheet…"), self._ask_rates), button(tr("Works list…"), self._ask_works)),
            ),
            _group(
                tr("Context: crashes, schools, traffic"),
                Form(
                    (tr("Layer"), self.layer),
                    (tr("Name"), self.name),
                    (tr("Value from"), self.field),
                    (tr("Numbers on points"), self.points),
                    (tr("Within"), self.within),
                ),
                row(button(tr("Attach"), self.attach), button(tr("Check against crashes"), self.check_crashes)),
            ),
            _group(
                tr("Summary"),
                Form((tr("By field"), self.by), (tr("Or onto"), self.onto)),
                row(button(tr("Summary…"), self._ask_summary), None),
            ),
            _group(tr("Learn from my reviews"), self.learning),
            _group(
                tr("After the visit and the works"),
                row(
                    button(tr("Read verdicts…"), self._ask_verdicts),
                    button(tr("Compare with earlier…"), self._ask_earlier),
                ),
            ),
        )
        fill_page(self, [self.groups], [self.outcome])
        session.opened.connect(self._follow_file)
        session.changed.connect(self._follow_budget)
        session.layers_added.connect(self._hide_result_layers)
        self._follow_file()

    def works_to(self, path: Path, overwrite: bool) -> None:
        parameters = {"RATES": value_of(self.rates), "BUDGET": self.budget.value() or None}
        self._run("works", {**parameters, "OUTPUT": str(path), "OVERWRITE": overwrite})

    def attach(self) -> None:
        layer = self.layer.currentLayer()
        if layer is None:
            self.outcome.say(tr("Choose a layer to attach."))
            return
        name = value_of(self.name) or self.field.currentField() or "_".join(layer.name().lower().split())
        parameters = {
            "LAYER": layer.id(),
            "NAME": name,
            "FIELD": self.field.currentField(),
            "POINTS": value_of(self.points),
            "WITHIN": self.within.value(),
        }
        self._run("context", parameters, then=self._list_fields)

    def check_crashes(self) -> None:
        def done(answer: Any, error: str) -> None:
            missing = tr("Attach the crashes first, under a name such as crashes.")
            self.outcome.say(error or against_crashes(answer["summary"]["crash_check"]) or missing)

        if self.session.results:
            self.session.tasks.ask(["summary", str(self.session.results.path)], done)

    def summary_to(self, path: Path, overwrite: bool) -> None:
        onto = self.onto.currentLayer()
        grouping = {"ONTO": onto.id()} if onto else {"BY": value_of(self.by)}
        self._run("summary", {**grouping, "OUTPUT": str(path), "OVERWRITE": overwrite}, then=lambda: self._load(path))

    def read_verdicts(self, path: Path) -> None:
        self._run("verdicts", {"FROM": str(path)})

    def compare_to(self, old: Path, path: Path, overwrite: bool) -> None:
        parameters = {"OLD": str(old), "OUTPUT": str(path), "OVERWRITE": overwrite}
        self._run("compare", parameters, then=lambda: self._load(path))

    def _load(self, path: Path) -> None:
        if path.suffix.lower() in (".gpkg", ".shp"):
            self.session.project.addMapLayer(QgsVectorLayer(str(path), path.stem))

    def _ask_verdicts(self) -> None:
        if path := QFileDialog.getOpenFileName(self, tr("Field project or workbook"), "", VERDICT_FILTER)[0]:
            self.read_verdicts(Path(path))

    def _ask_earlier(self) -> None:
        old = QFileDialog.getOpenFileName(self, tr("Earlier results file"), "", "GeoPackage (*.gpkg)")[0]
        if old and (chosen := self._ask_path(tr("Change"), "change.gpkg", LAYER_FILTER)):
            self.compare_to(Path(old), *chosen)

    def _run(self, name: str, parameters: dict[str, Any], then: Callable[[], None] = lambda: None) -> None:
        def done(_: Any, error: str) -> None:
            self.outcome.say(error or " ".join(messages))
            if not error:
                self.session.refresh()
                then()

        if self.session.results:
            messages: list[str] = []
            self.outcome.say(tr("Working…"))
            feedback = self.session.tasks.algorithm(name, {**parameters, "INPUT": str(self.session.results.path)}, done)
            feedback.heard.connect(lambda event: messages.append(event["message"]) if "message" in event else None)

    def _ask_path(self, title: str, name: str, kinds: str) -> tuple[Path, bool] | None:
        results = self.session.results
        return ask_path(self, title, results.path.with_name(name), kinds) if results else None

    def _ask_works(self) -> None:
        if chosen := self._ask_path(tr("Works list"), "works.xlsx", TABLE_FILTER):
            self.works_to(*chosen)

    def _ask_summary(self) -> None:
        if chosen := self._ask_path(tr("Summary"), "summary.gpkg", LAYER_FILTER):
            self.summary_to(*chosen)

    def _ask_rates(self) -> None:
        def done(_: Any, error: str) -> None:
            self.outcome.say(error or tr("Fill in your rates, save the sheet, and then make the works list."))
            if not error:
                self.rates.setFilePath(str(path))
                QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))

        if self.session.results and (chosen := self._ask_path(tr("New rates sheet"), "rates.csv", "CSV (*.csv)")):
            path = chosen[0]
            self.session.tasks.ask(["rates", str(self.session.results.path), f"--output={path}"], done)

    def _follow_file(self) -> None:
        results = self.session.results
        self.groups.setEnabled(results is not None)
        self.outcome.say("" if results else tr("Run an audit, or open a results file on the Inspect tab."))
        # Another audit has rates and a budget of its own, and the works list would replace them.
        self.rates.setFilePath("")
        self.stored_budget: float | None = None
        self._follow_budget()
        self._list_fields()
        self._hide_result_layers()

    def _follow_budget(self) -> None:
        """The budget can also be set through Processing. A number that is being typed stays until then."""
        stored = (self.session.results and self.session.results.settings()["budget"]) or 0
        if stored != self.stored_budget:
            self.stored_budget = stored
            self.budget.setValue(stored)

    def _list_fields(self) -> None:
        self.by.clear()
        for field in ("road", *self.session.results.own_fields()) if self.session.results else ():
            self.by.addItem(field, field)

    def _hide_result_layers(self) -> None:
        ours = [layer for layer in self.session.project.mapLayers().values() if layer.customProperty(STYLED_FOR)]
        for box in (self.layer, self.onto):
            box.setExceptedLayerList(ours)


def _group(title: str, *parts: QWidget) -> QGroupBox:
    group = QGroupBox(title)
    QVBoxLayout(group).addWidget(column(*parts))
    return group
