"""The Export tab: the first sites for planners, as a file or a report."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingException
from qgis.gui import QgsMapLayerComboBox, QgsProjectionSelectionWidget
from qgis.PyQt.QtCore import Qt, QUrl
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QApplication, QWidget

from ..algorithms.deliver import LAYERS, export_filter, min_risk_names
from ..words import hazard_names, tr
from .session import Session
from .tasks import Feedback
from .widgets import (
    Form,
    Text,
    ask_path,
    button,
    choice,
    column,
    fill_page,
    folded,
    line,
    narrow,
    number,
    row,
    set_value,
    value_of,
)


class ExportPage(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.summary, self.outcome = Text(bold=True), Text()
        self.what = choice(
            (tr("The first sites"), "top"),
            (tr("The first kilometres"), "km"),
            (tr("All sites"), "all"),
            (tr("Segments"), "segments"),
            (tr("Frames"), "frames"),
        )
        self.top, self.top_km = number(10, 1, 1e6), number(5, 0.1, 1e6, " km", 1)
        self.min_risk = choice((tr("The usual"), None), *((name, index) for index, name in enumerate(min_risk_names())))
        self.priority = choice((tr("Any"), None), *((tr("{0} or more urgent").format(n), n) for n in (1, 2, 3)))
        self.hazard = choice(
            (tr("Any or none"), -1), *((name, index) for index, name in enumerate(hazard_names().values()))
        )
        self.road, self.crs = line(tr("Every road")), QgsProjectionSelectionWidget()
        self.where = line("crashes>0")
        self.crs.setOptionVisible(QgsProjectionSelectionWidget.CrsOption.CrsNotSet, True)
        self.crs.setNotSetText(tr("The road layer's own"))
        self.window_m, self.weight = number(500, 10, 100_000, " m"), choice()
        self.title, self.sheets, self.background = line(), number(10, 0, 500), narrow(QgsMapLayerComboBox())
        self.title.setText(tr("Road safety screening"))
        self.background.setAllowEmptyLayer(True)
        self.background.setLayer(None)
        self.form = Form(
            (tr("Export"), self.what),
            (tr("How many"), self.top),
            (tr("How much"), self.top_km),
            (tr("Priority"), self.priority),
            (tr("Risk"), self.min_risk),
        )
        self.export, self.report = button(tr("Export…"), self._ask_export), button(tr("Report…"), self._ask_report)
        self.rerank = button(tr("Rank again"), self._rank)
        self.pdf, self.layout_name = Path(), ""
        # As the file last had them.
        self.ranking: tuple[float, str | None] | None = None
        self.report_actions = row(
            button(tr("Open the PDF"), lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.pdf)))),
            button(tr("Edit its layout"), self._edit_layout),
        )
        self.report_actions.hide()
        self.options = column(
            self.form,
            folded(
                tr("Filter and CRS"),
                "filter",
                Form(
                    (tr("Hazard"), self.hazard),
                    (tr("Road"), self.road),
                    (tr("Field"), self.where),
                    (tr("CRS"), self.crs),
                ),
            ),
            folded(
                tr("Ranking"),
                "ranking",
                Form((tr("Longest site"), self.window_m), (tr("Weight by"), self.weight), ("", self.rerank)),
            ),
            folded(
                tr("Report"),
                "report",
                Form((tr("Title"), self.title), (tr("Sheets"), self.sheets), (tr("Background"), self.background)),
            ),
        )
        self.actions_row = row(self.export, self.report)
        fill_page(self, [self.summary, self.options], [self.outcome, self.report_actions, self.actions_row])
        self.what.currentIndexChanged.connect(self._show_what_applies)
        session.opened.connect(self._list_fields)
        session.opened.connect(lambda: self.outcome.say(""))
        session.changed.connect(self._summarise)
        self._show_what_applies()
        self._summarise()

    def showEvent(self, event: object) -> None:
        # A context that was attached meanwhile is a new field.
        self._list_fields()
        self._summarise()

    def export_to(self, path: Path, overwrite: bool) -> None:
        what = value_of(self.what)
        parameters = {
            **self._filters(),
            "LAYER": LAYERS.index(what if what in LAYERS else "stretches"),
            "MIN_RISK": value_of(self.min_risk) if what in ("segments", "frames") else None,
            "CRS": self.crs.crs() if self.crs.crs().isValid() else None,
        }

        def done(results: Any, error: str) -> None:
            self.outcome.say(error or tr("Wrote {0:,} row(s) to {1}.").format(results["COUNT"], path.name))

        self._run("export", {**parameters, "OUTPUT": str(path), "OVERWRITE": overwrite}, done)

    def report_to(self, path: Path, overwrite: bool) -> None:
        if not self.session.results:
            return
        parameters = {
            **self._filters(),
            "TITLE": value_of(self.title),
            "SHEETS": int(self.sheets.value()),
            "BACKGROUND": self.background.currentLayer(),
        }
        parameters.update({"INPUT": str(self.session.results.path), "OUTPUT": str(path), "OVERWRITE": overwrite})
        context = QgsProcessingContext()
        context.setProject(self.session.project)
        QApplication.setOverrideCursor(Qt.CursorShape.WaitCursor)
        try:
            algorithm = QgsApplication.processingRegistry().createAlgorithmById("egarsa:report")
            self.pdf, self.layout_name = (
                path,
                algorithm.run(parameters, context, Feedback(), catchExceptions=False)[0]["LAYOUT"],
            )
        except QgsProcessingException as error:
            self.outcome.say(str(error))
        else:
            self.outcome.say(tr("Wrote {0}.").format(path.name))
            self.report_actions.show()
        finally:
            QApplication.restoreOverrideCursor()

    def _filters(self) -> dict[str, Any]:
        """An export and the report both obey these."""
        what = value_of(self.what)
        return {
            "TOP": int(self.top.value()) if what == "top" else None,
            "TOP_KM": self.top_km.value() if what == "km" else None,
            "PRIORITY": value_of(self.priority),
            "HAZARD": [value_of(self.hazard)] if value_of(self.hazard) >= 0 else None,
            "ROAD": value_of(self.road),
            "WHERE": value_of(self.where),
        }

    def _run(self, name: str, parameters: dict[str, Any], then: Any) -> None:
        if self.session.results:
            self.report_actions.hide()
            self.outcome.say(tr("Working…"))
            self.session.tasks.algorithm(name, {**parameters, "INPUT": str(self.session.results.path)}, then)

    def _ask_path(self, title: str, name: str, kinds: str) -> tuple[Path, bool] | None:
        results = self.session.results
        return ask_path(self, title, results.path.with_name(name), kinds) if results else None

    def _ask_export(self) -> None:
        if chosen := self._ask_path(tr("Export"), "priority.shp", export_filter()):
            self.export_to(*chosen)

    def _ask_report(self) -> None:
        if chosen := self._ask_path(tr("Report"), "report.pdf", "PDF (*.pdf)"):
            self.report_to(*chosen)

    def _edit_layout(self) -> None:
        if layout := self.session.project.layoutManager().layoutByName(self.layout_name):
            self.session.iface.openLayoutDesigner(layout)

    def _rank(self) -> None:
        def done(_: Any, error: str) -> None:
            self.outcome.say(error or tr("Ranked."))
            self.session.refresh()

        self._run("rank", {"WINDOW": self.window_m.value(), "WEIGHT_FIELD": value_of(self.weight)}, done)

    def _show_what_applies(self, *_: object) -> None:
        what = value_of(self.what)
        for widget, applies in (
            (self.top, what == "top"),
            (self.top_km, what == "km"),
            (self.min_risk, what in ("segments", "frames")),
        ):
            self.form.show_row(widget, applies)

    def _list_fields(self) -> None:
        results = self.session.results
        self.weight.clear()
        if results:
            self.weight.addItem(tr("Nothing"), "")
            for field in results.own_fields():
                self.weight.addItem(field, field)
        self.ranking = None

    def _summarise(self) -> None:
        results = self.session.results
        for widget in (self.options, self.actions_row):
            widget.setEnabled(results is not None)
        if not results:
            self.summary.say(tr("Run an audit, or open a results file on the Inspect tab."))
        elif self.isVisible():
            settings = results.settings()
            if self.ranking != (ranking := (settings["window_m"], settings["weight"])):
                self.ranking = ranking
                self.window_m.setValue(settings["window_m"])
                set_value(self.weight, settings["weight"])
            overview = results.overview()
            words = tr("{0}: {1:,} site(s) are ranked. {2:,.2f} of {3:,.2f} km are assessed.")
            sites = sum(overview["priority_sites"])
            self.summary.say(words.format(results.path.name, sites, overview["assessed_km"], overview["length_km"]))
