"""`egarsa:verdicts` and `egarsa:compare`."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
)

from ..words import tr
from .base import Parameters
from .on_results import ChangingAlgorithm, ResultsAlgorithm
from .planning import LAYER_FILTER

VERDICT_FILTER = "(*.qgs *.gpkg *.xlsx *.csv)"


class VerdictsAlgorithm(ChangingAlgorithm):
    help_page = "reviews"

    def name(self) -> str:
        return "verdicts"

    def displayName(self) -> str:
        return tr("Read verdicts from the field")

    def shortHelpString(self) -> str:
        return tr(
            "Reads the verdicts, dates and notes of a field project or a workbook back into the audit. It lists what "
            "it could not match. Reading the same file again changes nothing."
        )

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        super().initAlgorithm()
        self.add(QgsProcessingParameterFile("FROM", tr("Field project or workbook"), fileFilter=VERDICT_FILTER))
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Verdicts added")))
        self.addOutput(QgsProcessingOutputNumber("UNMATCHED", tr("Rows not used")))

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        done = self.engine.require(["review", str(self.path), *self.options(["FROM"], parameters, context)], feedback)
        return {"OUTPUT": str(self.path), "COUNT": done["added"], "UNMATCHED": len(done["unmatched"])}


class CompareAlgorithm(ResultsAlgorithm):
    help_page = "reviews"

    def name(self) -> str:
        return "compare"

    def displayName(self) -> str:
        return tr("Compare with an earlier audit")

    def shortHelpString(self) -> str:
        return tr(
            "Maps what is better, worse or unclear since an earlier audit by the same model. It allows for noise, and "
            "sets treated sites beside untreated road that began as high."
        )

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        super().initAlgorithm()
        self.add(
            QgsProcessingParameterFile("OLD", tr("Earlier results file"), fileFilter="GeoPackage (*.gpkg)"),
            QgsProcessingParameterBoolean("OVERWRITE", tr("Replace an existing file"), False),
            QgsProcessingParameterFileDestination("OUTPUT", tr("Change"), LAYER_FILTER),
        )
        self.addOutput(QgsProcessingOutputNumber("BETTER_KM", tr("Kilometres that are better")))
        self.addOutput(QgsProcessingOutputNumber("WORSE_KM", tr("Kilometres that are worse")))

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        output = Path(self.parameterAsFileOutput(parameters, "OUTPUT", context)).resolve()
        arguments = ["compare", str(self.file_behind("OLD", parameters, context)), str(self.path), f"--output={output}"]
        km = self.engine.require([*arguments, *self.options(["OVERWRITE"], parameters, context)], feedback)["km"]
        return {"OUTPUT": str(output), "BETTER_KM": km["better"], "WORSE_KM": km["worse"]}
