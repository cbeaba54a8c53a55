"""The Processing provider."""

from __future__ import annotations

from pathlib import Path

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..installer.home import PYTHON_SETTING
from ..words import tr
from .deliver import ExportAlgorithm, RankAlgorithm, ReportAlgorithm
from .follow_up import CompareAlgorithm, VerdictsAlgorithm
from .planning import ContextAlgorithm, SummaryAlgorithm, WorksAlgorithm
from .survey import AuditAlgorithm, PlanAlgorithm

ALGORITHMS = (
    *(PlanAlgorithm, AuditAlgorithm, ContextAlgorithm, RankAlgorithm),
    *(WorksAlgorithm, SummaryAlgorithm, ExportAlgorithm, ReportAlgorithm),
    *(VerdictsAlgorithm, CompareAlgorithm),
)


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "egarsa"

    def name(self) -> str:
        return "EG-ARSA"

    def icon(self) -> QIcon:
        return QIcon(str(Path(__file__).parents[1] / "icon.svg"))

    def load(self) -> bool:
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        setting = Setting(self.name(), PYTHON_SETTING, tr("Engine's Python"), "", valuetype=Setting.FILE)
        ProcessingConfig.addSetting(setting)
        setting.read()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        ProcessingConfig.removeSetting(PYTHON_SETTING)

    def loadAlgorithms(self) -> None:
        for algorithm in ALGORITHMS:
            self.addAlgorithm(algorithm())
