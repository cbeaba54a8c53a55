"""Processing's parameter for each kind of option."""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsProcessingParameterAuthConfig,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterString,
)

from ..options import Kind, Option, source_names

DOUBLE, INTEGER = Qgis.ProcessingNumberParameterType.Double, Qgis.ProcessingNumberParameterType.Integer


def parameter_for(option: Option) -> QgsProcessingParameterDefinition:
    name, label, default, kind = option.name, option.label, option.default, option.kind
    optional = default is None
    if kind is Kind.TEXT:
        return QgsProcessingParameterString(name, label, default, optional=optional)
    if kind is Kind.NUMBER:
        return QgsProcessingParameterNumber(
            name, label, DOUBLE if isinstance(default, float) else INTEGER, default, optional
        )
    if kind is Kind.SWITCH:
        return QgsProcessingParameterBoolean(name, label, bool(default))
    if kind is Kind.FILE:
        return QgsProcessingParameterFile(name, label, optional=True, fileFilter=option.hint)
    if kind is Kind.FOLDER:
        return QgsProcessingParameterFile(name, label, Qgis.ProcessingFileParameterBehavior.Folder, optional=True)
    if kind is Kind.FIELD:
        return QgsProcessingParameterField(name, label, None, "INPUT", optional=True)
    if kind is Kind.IMAGERY:
        names = [name for _, name in sorted(source_names().items())]
        return QgsProcessingParameterEnum(name, label, names, defaultValue=default, optional=optional)
    if kind is Kind.TABLE:
        return QgsProcessingParameterFeatureSource(name, label, [Qgis.ProcessingSourceType.Vector], optional=True)
    if kind is Kind.KEY:
        return QgsProcessingParameterAuthConfig(name, label, optional=True)
    return QgsProcessingParameterFileDestination(name, label, option.hint, default)
