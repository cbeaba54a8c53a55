"""What the algorithms that work on a results file share."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputFile,
    QgsProcessingParameterVectorLayer,
    QgsProject,
)

from ..engine import Engine
from ..layers import file_of, news, open_audit, refresh_results, require_saved
from ..words import tr
from .base import Algorithm, Parameters


class ResultsAlgorithm(Algorithm):
    help_page = "planners"

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        # As a layer, it can be picked from the project, and offers its fields. A path serves as well.
        layer = open_audit(QgsProject.instance())
        label = tr("Results file, or its Segments layer")
        self.add(QgsProcessingParameterVectorLayer("INPUT", label, defaultValue=layer and layer.id()))

    def prepareAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        self.engine, self.path = Engine(), self.file_behind("INPUT", parameters, context)
        return True

    def file_behind(self, name: str, parameters: Parameters, context: QgsProcessingContext) -> Path:
        given = parameters.get(name)
        if isinstance(given, str) and Path(given).is_file():
            return Path(given).resolve()
        if path := file_of(self.parameterAsVectorLayer(parameters, name, context)):
            return path
        raise QgsProcessingException(tr("Choose the GeoPackage that an audit wrote, or one of its layers."))


class ChangingAlgorithm(ResultsAlgorithm):
    """It changes the results file, and gives that file as its output, so that a model's next step waits for it."""

    results_output = "OUTPUT"

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        super().initAlgorithm()
        self.addOutput(QgsProcessingOutputFile(self.results_output, tr("Results file")))

    def prepareAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        super().prepareAlgorithm(parameters, context, feedback)
        require_saved(self.path, context.project())
        return True

    def postProcessAlgorithm(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> Parameters:
        if context.project():
            refresh_results(self.path, context.project())
            news.written.emit(self.path)
        return {}
