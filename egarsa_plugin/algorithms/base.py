"""What the algorithms share."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingParameterDefinition,
)

from ..installer.home import PLUGIN
from ..layers import copy_for_engine, file_of

Parameters = dict[str, Any]
SHEETS = (".csv", ".tsv", ".xlsx")


class Algorithm(QgsProcessingAlgorithm):
    help_page = "qgis"

    def createInstance(self) -> Algorithm:
        return type(self)()

    def helpUrl(self) -> str:
        return (PLUGIN / "help" / f"{self.help_page}.html").as_uri()

    def add(self, *parameters: QgsProcessingParameterDefinition, advanced: bool = False) -> None:
        for parameter in parameters:
            if advanced:
                parameter.setFlags(parameter.flags() | Qgis.ProcessingParameterFlag.Advanced)
            self.addParameter(parameter)

    def source_file(self, name: str, parameters: Parameters, context: QgsProcessingContext) -> Path | None:
        value = parameters.get(name)
        if isinstance(value, QgsProcessingFeatureSourceDefinition):
            value = value.source
        return file_of(self.parameterAsVectorLayer({name: value}, name, context))

    def for_engine(
        self,
        name: str,
        source: QgsProcessingFeatureSource,
        parameters: Parameters,
        stem: Path,
        context: QgsProcessingContext,
    ) -> Path:
        """A sheet that is given by its path goes as it is, since the engine reads more forms of one than QGIS does."""
        given = parameters.get(name)
        is_sheet = isinstance(given, str) and Path(given).suffix.lower() in SHEETS and Path(given).is_file()
        if is_sheet and source.wkbType() == Qgis.WkbType.NoGeometry:
            return Path(str(given)).resolve()
        return copy_for_engine(source, stem, context)

    def chosen(
        self, name: str, values: tuple[str, ...], parameters: Parameters, context: QgsProcessingContext
    ) -> list[str]:
        """An optional choice among these `values`, as the engine's option of that name."""
        if parameters.get(name) in (None, "", -1):
            return []
        return [f"--{name.lower().replace('_', '-')}={values[self.parameterAsEnum(parameters, name, context)]}"]

    def options(self, names: list[str], parameters: Parameters, context: QgsProcessingContext) -> list[str]:
        """Those of these parameters that the algorithm has and that are set, as the engine's options of that name."""
        options = []
        for name in filter(self.parameterDefinition, names):
            option = "--" + name.lower().replace("_", "-")
            if self.parameterDefinition(name).type() == "boolean":
                if self.parameterAsBoolean(parameters, name, context):
                    options.append(option)
            elif self.parameterDefinition(name).type() == "number":
                if parameters.get(name) not in (None, ""):
                    options.append(f"{option}={self.parameterAsDouble(parameters, name, context):.15g}")
            elif value := self.parameterAsString(parameters, name, context):
                # With "=" between them, a value can never be read as another option.
                options.append(f"{option}={value}")
        return options
