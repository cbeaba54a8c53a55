"""Handing layers to the engine, and bringing its results into the project."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProject,
    QgsProviderRegistry,
    QgsVectorFileWriter,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QMetaType

# From the bottom of the layer tree to its top.
RESULT_LAYERS = {"hazards": "Hazards", "roads": "Roads", "segments": "Segments", "frames": "Frames"}


def copy_for_engine(source: QgsProcessingFeatureSource, stem: Path, context: QgsProcessingContext) -> Path:
    """The features as QGIS shows them: selected, filtered, edited, and with the project's datum shift."""
    spatial = source.wkbType() != Qgis.WkbType.NoGeometry
    if spatial and not source.sourceCrs().isValid():
        raise QgsProcessingException(f"The layer {source.sourceName()} has no CRS. Assign one in its properties.")
    wgs84 = QgsCoordinateReferenceSystem("EPSG:4326")
    transform = QgsCoordinateTransform(source.sourceCrs(), wgs84, context.transformContext())
    path = stem.with_suffix(".gpkg" if spatial else ".csv")
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName, options.fileEncoding = ("GPKG" if spatial else "CSV"), "UTF-8"
    # The user's layer may have its own fields named fid or geom.
    options.layerOptions = ["FID=egarsa_fid", "GEOMETRY_NAME=egarsa_geom"] if spatial else []
    # Features keep their ids, which name roads that have no id field and put a selection in order.
    fields = QgsFields(source.fields())
    fields.append(QgsField("egarsa_fid", QMetaType.Type.LongLong))
    writer = QgsVectorFileWriter.create(str(path), fields, source.wkbType(), wgs84, context.transformContext(), options)
    # The engine counts and skips degenerate lines itself.
    unchecked = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
    for feature in source.getFeatures(QgsFeatureRequest(), unchecked):
        feature.setAttributes([*feature.attributes(), feature.id()])
        if feature.hasGeometry():
            geometry = feature.geometry()
            try:
                geometry.transform(transform)
            except QgsCsException as error:
                raise QgsProcessingException(f"The coordinates of {source.sourceName()} do not fit its CRS.") from error
            feature.setGeometry(geometry)
        if not writer.addFeature(feature):
            raise QgsProcessingException(f"{source.sourceName()} could not be copied: {writer.lastError()}")
    # Only deleting the writer closes the file.
    del writer
    return path


def file_of(layer: QgsMapLayer | None) -> Path | None:
    path = layer and _parts(layer).get("path")
    return Path(path).resolve() if path and Path(path).is_file() else None


def show_results(path: Path, project: QgsProject, context: QgsProcessingContext, restyle: bool) -> None:
    """Loads the layers, with their stored styles, or refreshes those that the project already has."""
    loaded = [layer for layer in project.mapLayers().values() if file_of(layer) == path.resolve()]
    for layer in loaded:
        layer.reload()
        if restyle:
            layer.loadDefaultStyle()
        layer.triggerRepaint()
    present = {_parts(layer).get("layerName") for layer in loaded}
    for order, (table, name) in enumerate(RESULT_LAYERS.items()):
        if table not in present:
            details = QgsProcessingContext.LayerDetails(name, project, table)
            details.forceName, details.groupName, details.layerSortKey = True, path.stem, order
            # Opened here, because Processing opens a path without its stored style.
            layer = QgsVectorLayer(f"{path}|layername={table}", name, "ogr")
            context.temporaryLayerStore().addMapLayer(layer)
            context.addLayerToLoadOnCompletion(layer.id(), details)


def _parts(layer: QgsMapLayer) -> dict[str, str]:
    return QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
