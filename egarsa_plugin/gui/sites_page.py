"""The Sites tab: the ranked list, which says where to go first."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.PyQt.QtCore import QAbstractTableModel, QModelIndex, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QAbstractItemView, QHeaderView, QMenu, QPushButton, QTableView, QVBoxLayout, QWidget

from ..algorithms.deliver import LAYERS, export_filter
from ..results import Row
from ..words import (
    CATEGORIES,
    LEVELS,
    PRIORITIES,
    common_hazards,
    context_text,
    estimate_text,
    hazard_names,
    how_sure,
    interval_note,
    priority_note,
    status_name,
    status_text,
    tr,
)
from .session import Session
from .widgets import Text, ask_path, button, choice, line, row, value_of

FIELDS = """rank site_id site_name priority est est_low est_high p_top status length_m chainage hazards evidence
frame_id road radius_m status_on site_note"""
SPOTS = 0


class SiteList(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.sites: list[Row] = []
        self.headings = [tr("Rank"), tr("Site"), tr("m"), tr("Estimate")]

    def show(self, sites: list[Row]) -> None:
        self.beginResetModel()
        self.sites = sites
        self.endResetModel()

    def rowCount(self, parent: object = None) -> int:
        return len(self.sites)

    def columnCount(self, parent: object = None) -> int:
        return len(self.headings)

    def headerData(self, section: int, orientation: Any, role: Any = Qt.ItemDataRole.DisplayRole) -> Any:
        is_heading = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self.headings[section] if is_heading else None

    def data(self, index: QModelIndex, role: Any = Qt.ItemDataRole.DisplayRole) -> Any:
        site, column = self.sites[index.row()], index.column()
        if role == Qt.ItemDataRole.DecorationRole and column == 0:
            return QColor(PRIORITIES[site["priority"]]["colour"])
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        if "hazard" in site:
            return ("", site["site_name"], f"{site['length_m']:.0f}", tr(site["hazard"]))[column]
        estimate = estimate_text(site) if site["status"] == "open" else status_text(site)
        return (str(site["rank"]), site["site_name"], f"{site['length_m']:.0f}", estimate)[column]


class SitesPage(QWidget):
    inspect_wanted = pyqtSignal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.sites: list[Row] = []
        self.spots: list[Row] = []
        self.contexts: list[str] = []
        self.common, self.is_restoring = "", False
        self.summary, self.details, self.sureness, self.outcome = Text(bold=True), Text(), Text(), Text()
        self.priority = choice(
            (tr("Priority 1"), 1),
            (tr("Priority 1 and 2"), 2),
            (tr("Priority 1 to 3"), 3),
            (tr("All sites"), 4),
            (tr("Rare severe hazards"), SPOTS),
        )
        self.priority.setCurrentIndex(1)
        self.hazard = choice((tr("Any hazard"), None), *((name, field) for field, name in hazard_names().items()))
        self.search = line(tr("Road, site or status"))
        self.search.setClearButtonEnabled(True)
        self.list, self.table = SiteList(), QTableView()
        self._set_up_table()
        self.status = QPushButton(tr("Verdict"))
        self.status.setMenu(QMenu(self.status))
        for status in ("confirmed", "dismissed", "treated", "open"):
            self.status.menu().addAction(status_name(status), lambda status=status: self.decide(status))
        self.inspect = button(tr("Inspect"), self.inspect_wanted.emit)
        self.export = button(tr("Export this list…"), self._ask_export)
        self.filters, self.actions_row = row(self.priority, self.hazard), row(self.inspect, self.status, self.export)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 6, 6, 6)
        layout.setSpacing(4)
        for widget in (self.summary, self.filters, self.search):
            layout.addWidget(widget)
        layout.addWidget(self.table, 1)
        for widget in (self.details, self.sureness, self.outcome, self.actions_row):
            layout.addWidget(widget)
        for box in (self.priority, self.hazard):
            box.currentIndexChanged.connect(self._filter)
        self.search.textChanged.connect(self._filter)
        session.opened.connect(lambda: self.outcome.say(""))
        session.changed.connect(self._read)
        self._read()

    def showEvent(self, event: object) -> None:
        self._read()

    def chosen(self) -> Row | None:
        rows = self.table.selectionModel().selectedRows()
        return self.list.sites[rows[0].row()] if rows else None

    def decide(self, status: str) -> None:
        def done(answer: Any, error: str) -> None:
            self.outcome.say(error or answer["message"])
            self.session.refresh()

        if (site := self.chosen()) and self.session.results:
            options = [f"--site={site['site_id']}", f"--chainage={site['chainage']}", f"--status={status}"]
            self.session.tasks.ask(["review", str(self.session.results.path), *options], done)

    def export_to(self, path: Path, overwrite: bool) -> None:
        if not self.session.results:
            return
        parameters: dict[str, Any] = {
            "INPUT": str(self.session.results.path),
            "OUTPUT": str(path),
            "OVERWRITE": overwrite,
        }
        if value_of(self.priority) == SPOTS:
            field = value_of(self.hazard)
            parameters.update(LAYER=LAYERS.index("spots"), HAZARD=field and [list(CATEGORIES).index(field)])
        else:
            parameters.update(LAYER=LAYERS.index("stretches"), SITES=" ".join(s["site_id"] for s in self.list.sites))

        def done(results: Any, error: str) -> None:
            self.outcome.say(error or tr("Wrote {0:,} row(s) to {1}.").format(results["COUNT"], path.name))

        self.session.tasks.algorithm("export", parameters, done)

    def _set_up_table(self) -> None:
        table = self.table
        table.setModel(self.list)
        table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        table.setShowGrid(False)
        table.setWordWrap(False)
        table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        table.verticalHeader().hide()
        table.verticalHeader().setDefaultSectionSize(table.fontMetrics().height() + 4)
        header = table.horizontalHeader()
        header.setResizeContentsPrecision(50)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        table.selectionModel().selectionChanged.connect(self._go_to_chosen)
        table.doubleClicked.connect(lambda _: self.inspect_wanted.emit())

    def _read(self) -> None:
        results = self.session.results
        for widget in (self.filters, self.search):
            widget.setEnabled(results is not None)
        if not results:
            self.sites, self.spots = [], []
            self.summary.say(tr("Run an audit, or open a results file on the Inspect tab."))
            self.sureness.say("")
        elif self.isVisible():
            overview, run = results.overview(), results.last_run()
            self.contexts = results.contexts()
            self.sites = results.rows("stretches", [*FIELDS.split(), *CATEGORIES, *self.contexts])
            self.spots = results.rows("spots")
            words = tr("{0}: {1:,.1f} km are priority 1, of {2:,.1f} km assessed. {3:,.1f} km are not assessed.")
            unseen_km = overview["length_km"] - overview["assessed_km"]
            summary = words.format(results.path.stem, overview["priority_km"][0], overview["assessed_km"], unseen_km)
            if run and run["outcome"] != "finished":
                summary += " " + tr("The audit is not finished.")
            self.summary.say(summary)
            self.sureness.say(how_sure(overview) if overview["assessed_km"] else "")
            self.common = common_hazards(overview)
        self._filter()

    def _filter(self, *_: object) -> None:
        most, field, words = value_of(self.priority), value_of(self.hazard), self.search.text().lower().split()
        if most == SPOTS:
            shown = [spot for spot in self.spots if field is None or spot["category"] == CATEGORIES[field]]
        else:
            shown = [
                site
                for site in self.sites
                if site["priority"] <= most or (words and site["status"] != "open")
                if field is None or site[field] in LEVELS
                if all(word in _searched(site) for word in words)
            ]
        self.search.setEnabled(most != SPOTS and self.session.results is not None)
        self.list.headings[-1] = tr("Hazard") if most == SPOTS else tr("Estimate")
        chosen = self.chosen()
        self.list.show(shown)
        self.export.setEnabled(bool(shown))
        for index, site in enumerate(shown):
            if chosen and site["site_name"] == chosen["site_name"] and site["site_id"] == chosen["site_id"]:
                # The list has changed, and the map must not move for that.
                self.is_restoring = True
                self.table.selectRow(index)
                self.is_restoring = False
        self._describe()

    def _go_to_chosen(self, *_: object) -> None:
        site, results = self.chosen(), self.session.results
        self._describe()
        if site and results and not self.is_restoring:
            # A command outside QGIS may have numbered the sites afresh since they were listed.
            table, key = ("frames", "frame_id") if "hazard" in site else ("stretches", "site_id")
            if row := results.row(table, **{key: site[key]}):
                self.session.zoom_to(results.geometry(table, row).boundingBox())
            self.session.go_to(results.row("frames", frame_id=site["frame_id"]))

    def _describe(self) -> None:
        site = self.chosen()
        self.inspect.setEnabled(site is not None)
        self.status.setEnabled(site is not None and "hazard" not in site)
        if not site:
            self.details.say(f"{priority_note()} {self.common}" if self.sites else "")
        elif "hazard" in site:
            self.details.say(f"{site['site_name']}: {tr(site['hazard'])}, {site['chainage']}.")
        else:
            lines = [f"{site['site_id']}, {site['chainage']}.", f"{site['hazards'] or tr('Only the common hazards')}."]
            if context := context_text(site, self.contexts):
                lines.append(f"{context}.")
            if site["p_top"] is not None:
                lines.append(tr("Chance of being in the worst tenth: {0:.0%}.").format(site["p_top"]))
            if site["site_note"]:
                lines.append(site["site_note"])
            if site["evidence"] == "thin":
                lines.append(tr("Few frames show it."))
            self.details.say(" ".join([*lines, interval_note()]))

    def _ask_export(self) -> None:
        if self.session.results and (
            chosen := ask_path(self, tr("Export"), self.session.results.path.with_name("sites.shp"), export_filter())
        ):
            self.export_to(*chosen)


def _searched(site: Row) -> str:
    return " ".join((site["site_name"], site["road"], site["site_id"], status_name(site["status"]))).lower()
