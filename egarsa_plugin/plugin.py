"""What QGIS loads. It does little, so that QGIS starts quickly."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from qgis.core import QgsApplication, QgsSettings
from qgis.gui import QgisInterface
from qgis.PyQt.QtCore import QCoreApplication, QLocale, QTimer, QTranslator
from qgis.PyQt.QtGui import QAction

from .algorithms.provider import Provider
from .words import tr

if TYPE_CHECKING:
    from .gui.dock import Dock

# Open at first, so that a new user is offered the set-up. After that, as it was left.
OPEN_SETTING = "egarsa/open"


class Plugin:
    def __init__(self, iface: QgisInterface) -> None:
        self.iface = iface
        self.provider: Provider | None = None
        self.action: QAction | None = None
        self.dock: Dock | None = None
        self.translator = QTranslator()
        if self.translator.load(QLocale(QgsApplication.locale()), "egarsa", "_", str(Path(__file__).with_name("i18n"))):
            QCoreApplication.installTranslator(self.translator)

    def initProcessing(self) -> None:
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()
        if self.iface is None or self.provider is None:
            return
        self.action = QAction(self.provider.icon(), tr("EG-ARSA road audit"), self.iface.mainWindow())
        self.action.triggered.connect(self.open)
        self.iface.addToolBarIcon(self.action)
        self.iface.addPluginToVectorMenu("EG-ARSA", self.action)
        if QgsSettings().value(OPEN_SETTING, True, type=bool):
            QTimer.singleShot(0, self.open)

    def open(self) -> None:
        if self.action is None:
            return
        if self.dock is None:
            from .gui.dock import Dock

            self.dock = Dock(self.iface)
            self.dock.closed.connect(lambda: QgsSettings().setValue(OPEN_SETTING, False))
        QgsSettings().setValue(OPEN_SETTING, True)
        self.dock.setUserVisible(True)

    def unload(self) -> None:
        if self.dock:
            self.dock.closed.disconnect()
            self.dock.dispose()
        if self.action:
            self.iface.removeToolBarIcon(self.action)
            self.iface.removePluginVectorMenu("EG-ARSA", self.action)
            self.action.deleteLater()
        QgsApplication.processingRegistry().removeProvider(self.provider)
        QCoreApplication.removeTranslator(self.translator)
        self.provider = self.action = self.dock = None
