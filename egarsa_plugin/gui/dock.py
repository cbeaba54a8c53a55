"""The plugin's dock, which joins the pages."""

from __future__ import annotations

from qgis.core import QgsProcessingException
from qgis.gui import QgisInterface, QgsDockWidget
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QTabWidget

from ..sample import unpack_sample
from ..words import tr
from .audit_page import AuditPage
from .corridor import CorridorDock
from .engine_page import EnginePage
from .export_page import ExportPage
from .inspect_page import InspectPage
from .session import Session
from .sites_page import SitesPage
from .works_page import WorksPage

WIDTH = 390
# Of the window's height. QGIS would give the chart half, and leave little map.
CHART_SHARE = 0.37


class Dock(QgsDockWidget):
    def __init__(self, iface: QgisInterface) -> None:
        super().__init__(tr("EG-ARSA"))
        self.setObjectName("egarsa_dock")
        self.iface = iface
        self.session = session = Session(iface)
        self.audit, self.inspect, self.export = AuditPage(session), InspectPage(session), ExportPage(session)
        self.engine, self.corridor = EnginePage(session, self.audit.keys), CorridorDock(session)
        self.sites, self.works, self.tabs = SitesPage(session), WorksPage(session), QTabWidget()
        for page, name in (
            (self.audit, tr("Audit")),
            (self.sites, tr("Sites")),
            (self.inspect, tr("Inspect")),
            (self.works, tr("Works")),
            (self.export, tr("Export")),
            (self.engine, tr("Engine")),
        ):
            self.tabs.addTab(page, name)
        self.tabs.setMinimumWidth(WIDTH)
        self.tabs.setCurrentWidget(self.audit if self.engine.is_ready() else self.engine)
        self.setWidget(self.tabs)
        iface.addTabifiedDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self, raiseTab=True)
        iface.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, self.corridor)
        self.corridor.hide()

        self.tabs.currentChanged.connect(self._suit_the_tab)
        self.engine.sample_wanted.connect(self._try_sample)
        self.closed.connect(self.corridor.hide)
        session.opened.connect(self._suit_the_tab)
        session.opened.connect(self._name_the_file)
        session.moved.connect(self._show_frame)
        self.sites.inspect_wanted.connect(lambda: self.tabs.setCurrentWidget(self.inspect))
        self.engine.district_wanted.connect(self._show_district)
        session.find_results()

    def dispose(self) -> None:
        self.blockSignals(True)
        self.session.dispose()
        self.inspect.dispose()
        for dock in (self.corridor, self):
            self.iface.removeDockWidget(dock)
            dock.deleteLater()

    def _name_the_file(self) -> None:
        results = self.session.results
        self.setWindowTitle(tr("EG-ARSA") + (f": {results.path.name}" if results else ""))

    def _show_frame(self) -> None:
        # Someone who goes down the list stays on it.
        if self.tabs.currentWidget() is not self.sites:
            self.tabs.setCurrentWidget(self.inspect)

    def _show_district(self) -> None:
        try:
            self.session.open(unpack_sample() / "simulated-district.gpkg")
        except (QgsProcessingException, OSError) as error:
            self.session.complain(str(error))
            return
        self.tabs.setCurrentWidget(self.sites)
        QTimer.singleShot(200, self.session.zoom_to_all)

    def _suit_the_tab(self, *_: object) -> None:
        if not self.session.results:
            self.corridor.hide()
        elif self.tabs.currentWidget() is self.inspect:
            self.inspect.start_picking()
            if self.corridor.isHidden():
                self.corridor.setUserVisible(True)
                window = self.iface.mainWindow()
                window.resizeDocks([self.corridor], [int(CHART_SHARE * window.height())], Qt.Orientation.Vertical)

    def _try_sample(self, with_model: bool) -> None:
        try:
            self.audit.try_sample(with_model)
        except (QgsProcessingException, OSError) as error:
            self.session.complain(str(error))
            return
        self.tabs.setCurrentWidget(self.audit if with_model else self.inspect)
        QTimer.singleShot(200, self.session.zoom_to_all)
        if not with_model and self.session.results and (worst := self.session.results.row("stretches", rank=1)):
            self.session.go_to(self.session.results.row("frames", frame_id=worst["frame_id"]))
