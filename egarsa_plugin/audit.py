"""`egarsa:audit`: the engine's audit command as a Processing algorithm."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingOutputVectorLayer,
)

from .engine import engine_python, run_engine
from .environment import engine_environment, stored_password
from .layers import copy_for_engine, file_of, show_results
from .parameters import FOLDER, HELP, SECRETS, STREET_VIEW, TABLE, advanced_parameters, basic_parameters

Parameters = dict[str, Any]
# Parameters that the engine takes under the same name.
TEXTS = ("ROAD_FIELD", "MODEL", "DEVICE", "SERVER", "PROFILE", "PROMPT")
LENGTHS = ("SPACING", "SEGMENT", "MAX_OFFSET")
FLAGS = ("OPERATING_POINT", "OVERWRITE")


class AuditAlgorithm(QgsProcessingAlgorithm):
    def name(self) -> str:
        return "audit"

    def displayName(self) -> str:
        return "Audit road corridor"

    def shortHelpString(self) -> str:
        return HELP

    def createInstance(self) -> AuditAlgorithm:
        return AuditAlgorithm()

    def initAlgorithm(self, configuration: Parameters | None = None) -> None:
        for parameter in basic_parameters():
            self.addParameter(parameter)
        for parameter in advanced_parameters():
            parameter.setFlags(parameter.flags() | Qgis.ProcessingParameterFlag.Advanced)
            self.addParameter(parameter)
        self.addOutput(QgsProcessingOutputVectorLayer("SEGMENTS", "Segments"))
        self.addOutput(QgsProcessingOutputVectorLayer("FRAMES", "Frames"))
        self.addOutput(QgsProcessingOutputNumber("FAILED", "Frames that failed"))

    def prepareAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        """All that needs the main thread: settings, the master password, and the project's layers."""
        self.python = engine_python()
        self.environment = engine_environment()
        for name, variable in SECRETS.items():
            if config_id := self.parameterAsString(parameters, name, context):
                self.environment[variable] = stored_password(config_id)

        self.output = Path(self.parameterAsFileOutput(parameters, "OUTPUT", context)).resolve()
        self.roads = self.parameterAsSource(parameters, "INPUT", context)
        self.table = self.parameterAsSource(parameters, "PHOTO_TABLE", context)
        self.table_file = self._file("PHOTO_TABLE", parameters, context)
        if self.roads is None:
            raise QgsProcessingException(self.invalidSourceError(parameters, "INPUT"))
        # The engine sees only copies, so it cannot tell.
        if self.output in (self._file("INPUT", parameters, context), self.table_file):
            raise QgsProcessingException("The results file holds an input of this audit. Choose another file.")
        return True

    def processAlgorithm(
        self, parameters: Parameters, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Parameters:
        self.overwrite = self.parameterAsBoolean(parameters, "OVERWRITE", context)
        with tempfile.TemporaryDirectory(prefix="egarsa") as folder:
            imagery = self._imagery(parameters, context, Path(folder))
            roads = copy_for_engine(self.roads, Path(folder, "roads"), context)
            arguments = ["audit", str(roads), f"--output={self.output}", *imagery, *self._options(parameters, context)]
            outcome = run_engine(self.python, arguments, self.environment, feedback)
        if outcome.done is None:
            kept = f" The results so far are in {self.output}." if outcome.wrote_results else ""
            raise QgsProcessingException((outcome.error or "Cancelled.") + kept)
        if outcome.error:
            feedback.reportError(outcome.error)
        return {
            "OUTPUT": str(self.output),
            "SEGMENTS": f"{self.output}|layername=segments",
            "FRAMES": f"{self.output}|layername=frames",
            "FAILED": outcome.done["counts"]["failed"],
        }

    def postProcessAlgorithm(self, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> Parameters:
        if context.project():
            # Only an overwrite can change the model, which the legend names.
            show_results(self.output, context.project(), context, restyle=self.overwrite)
        return {}

    def _file(self, name: str, parameters: Parameters, context: QgsProcessingContext) -> Path | None:
        value = parameters.get(name)
        if isinstance(value, QgsProcessingFeatureSourceDefinition):
            value = value.source
        return file_of(self.parameterAsVectorLayer({name: value}, name, context))

    def _imagery(self, parameters: Parameters, context: QgsProcessingContext, scratch: Path) -> list[str]:
        choice = self.parameterAsEnum(parameters, "IMAGERY", context)
        folder = self.parameterAsFile(parameters, "PHOTO_FOLDER", context)
        if choice == STREET_VIEW:
            return ["--imagery=streetview", f"--budget={self.parameterAsInt(parameters, 'BUDGET', context)}"]
        if choice == FOLDER and folder:
            return [f"--imagery={Path(folder).resolve()}"]
        if choice == TABLE and self.table is not None:
            start = folder or (self.table_file and self.table_file.parent)
            table = copy_for_engine(self.table, scratch / "photos", context)
            return [f"--imagery={table}", *([f"--photo-folder={start}"] if start else [])]
        raise QgsProcessingException(f"Choose the photo {'folder' if choice == FOLDER else 'table'}, or other imagery.")

    def _options(self, parameters: Parameters, context: QgsProcessingContext) -> list[str]:
        def option(name: str) -> str:
            return "--" + name.lower().replace("_", "-")

        values = {name: self.parameterAsString(parameters, name, context) for name in TEXTS}
        values.update({name: self.parameterAsDouble(parameters, name, context) for name in LENGTHS})
        # Joined by "=", so that a value can never be read as another option.
        options = [f"{option(name)}={value}" for name, value in values.items() if value != ""]
        return options + [option(name) for name in FLAGS if self.parameterAsBoolean(parameters, name, context)]
