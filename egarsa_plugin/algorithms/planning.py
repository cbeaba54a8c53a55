"""`egarsa:context`, `egarsa:works` and `egarsa:summary`."""

from __future__ import annotations

import tempfile
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterString,
)

from ..declarations import DEFAULTS
from ..layers import copy_for_engine, crs_text
from ..words import tr
from .base import Parameters
from .on_results import ChangingAlgorithm, ResultsAlgorithm
from .parameters import DOUBLE

TABLE_FILTER = "Excel (*.xlsx);;CSV (*.csv);;GeoPackage (*.gpkg);;Shapefile (*.shp);;GeoJSON (*.geojson)"
LAYER_FILTER = "GeoPackage (*.gpkg);;Shapefile (*.shp);;Excel (*.xlsx);;CSV (*.csv);;GeoJSON (*.geojson)"
POINTS = ("add", "along")


def point_meanings() -> list[str]:
    return [tr("Add up, like crashes"), tr("Hold along the road, like traffic")]


class ContextAlgorithm(ChangingAlgorithm):
    def name(self) -> str:
        return "context"

    def displayName(self) -> str:
        return tr("Attach context")

    def shortHelpString(self) -> str:
        return tr(
            "Gives the segments and sites a field from another layer, such as crashes, schools, traffic counts or "
            "districts. Each point counts once, on its nearest road. With a field, its value is taken instead. The "
            "results file keeps the layer, so the field survives reruns."
        )

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        super().initAlgorithm()
        self.add(
            QgsProcessingParameterFeatureSource("LAYER", tr("Layer to attach"), [Qgis.ProcessingSourceType.Vector]),
            QgsProcessingParameterString("NAME", tr("Name of the new field"), "crashes"),
            QgsProcessingParameterField("FIELD", tr("Field to take the value from"), None, "LAYER", optional=True),
            QgsProcessingParameterNumber("WITHIN", tr("Most metres from the road"), DOUBLE, DEFAULTS["--within"]),
            QgsProcessingParameterEnum("POINTS", tr("Numbers on points"), point_meanings(), optional=True),
        )
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Segments with a value")))

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        with tempfile.TemporaryDirectory(prefix="egarsa") as scratch:
            source = self.parameterAsSource(parameters, "LAYER", context)
            layer = self.for_engine("LAYER", source, parameters, Path(scratch, "layer"), context)
            name = f"--as={self.parameterAsString(parameters, 'NAME', context)}"
            options = self.options(["FIELD", "WITHIN"], parameters, context)
            options += self.chosen("POINTS", POINTS, parameters, context)
            done = self.engine.require(["context", str(self.path), str(layer), name, *options], feedback)
        return {"OUTPUT": str(self.path), "COUNT": done["count"]}


class WorksAlgorithm(ChangingAlgorithm):
    results_output = "RESULTS"

    def name(self) -> str:
        return "works"

    def displayName(self) -> str:
        return tr("List works and costs")

    def shortHelpString(self) -> str:
        return tr(
            "Lists each site's treatments and quantities. With your sheet of rates it also gives their cost, and with "
            "a budget it funds the sites in order of rank. A missing rate is shown as missing, never as free. The "
            "results file keeps the rates."
        )

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        super().initAlgorithm()
        self.add(
            QgsProcessingParameterFile("RATES", tr("Sheet of rates"), optional=True, fileFilter="(*.csv *.tsv *.xlsx)"),
            QgsProcessingParameterNumber("BUDGET", tr("Budget"), DOUBLE, optional=True, minValue=0),
            QgsProcessingParameterBoolean("OVERWRITE", tr("Replace an existing file"), False),
            QgsProcessingParameterFileDestination("OUTPUT", tr("Works list"), TABLE_FILTER),
        )
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Works")))
        self.addOutput(QgsProcessingOutputNumber("FUNDED", tr("Sites that the budget funds")))
        self.addOutput(QgsProcessingOutputString("FIRST_MISSED", tr("First site that it misses")))

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        output = Path(self.parameterAsFileOutput(parameters, "OUTPUT", context)).resolve()
        options = self.options(["RATES", "OVERWRITE"], parameters, context)
        if parameters.get("BUDGET") not in (None, ""):
            options.append(f"--budget={self.parameterAsDouble(parameters, 'BUDGET', context):.2f}")
        done = self.engine.require(["works", str(self.path), f"--output={output}", *options], feedback)
        figures = {
            "COUNT": done["count"],
            "FUNDED": done["works"]["funded_sites"],
            "FIRST_MISSED": done["works"]["first_missed"],
        }
        return {"OUTPUT": str(output), "RESULTS": str(self.path), **figures}


class SummaryAlgorithm(ResultsAlgorithm):
    def name(self) -> str:
        return "summary"

    def displayName(self) -> str:
        return tr("Summarise by section or district")

    def shortHelpString(self) -> str:
        return tr(
            "Adds the audit up by a field of its roads, or on a copy of your own sections or districts. Segments are "
            "cut at the boundaries, so the metres add up. With neither, it adds up by road."
        )

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        super().initAlgorithm()
        kinds = [Qgis.ProcessingSourceType.VectorLine, Qgis.ProcessingSourceType.VectorPolygon]
        self.add(
            QgsProcessingParameterMultipleLayers(
                "OTHERS", tr("More results files"), Qgis.ProcessingSourceType.File, optional=True
            ),
            QgsProcessingParameterField("BY", tr("Field to add up by"), None, "INPUT", optional=True),
            QgsProcessingParameterFeatureSource("ONTO", tr("Or your sections or districts"), kinds, optional=True),
            QgsProcessingParameterBoolean("OVERWRITE", tr("Replace an existing file"), False),
            QgsProcessingParameterFileDestination("OUTPUT", tr("Summary"), LAYER_FILTER),
        )
        self.addOutput(QgsProcessingOutputNumber("COUNT", tr("Rows written")))

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        output = Path(self.parameterAsFileOutput(parameters, "OUTPUT", context)).resolve()
        others = self.parameterAsFileList(parameters, "OTHERS", context) if parameters.get("OTHERS") else []
        arguments = ["summary", str(self.path), *(str(Path(other).resolve()) for other in others), f"--output={output}"]
        arguments += self.options(["BY", "OVERWRITE"], parameters, context)
        with tempfile.TemporaryDirectory(prefix="egarsa") as scratch:
            if onto := self.parameterAsSource(parameters, "ONTO", context):
                # The engine sees only a copy, so it cannot tell.
                if output == self.source_file("ONTO", parameters, context):
                    raise QgsProcessingException(tr("The output is the layer to add up on. Choose another file."))
                arguments.append(f"--onto={copy_for_engine(onto, Path(scratch, 'onto'), context)}")
                arguments.append(f"--crs={crs_text(onto.sourceCrs())}")
            return {"OUTPUT": str(output), "COUNT": self.engine.require(arguments, feedback)["count"]}
