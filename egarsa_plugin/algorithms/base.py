"""What the algorithms share."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingParameterDefinition,
)

Parameters = dict[str, Any]


class Algorithm(QgsProcessingAlgorithm):
    def createInstance(self) -> Algorithm:
        return type(self)()

    def add(self, *parameters: QgsProcessingParameterDefinition, advanced: bool = False) -> None:
        for parameter in parameters:
            if advanced:
                parameter.setFlags(parameter.flags() | Qgis.ProcessingParameterFlag.Advanced)
            self.addParameter(parameter)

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
