"""What the algorithms share."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingParameterDefinition,
)

from ..installer.home import PLUGIN
from ..layers import file_of

Parameters = dict[str, Any]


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
