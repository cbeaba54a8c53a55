"""Handing layers to the engine, and bringing its results into the project."""

from __future__ import annotations

import json
import zlib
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
from qgis.PyQt.QtCore import QMetaType, QObject, pyqtSignal
from qgis.PyQt.QtXml import QDomDocument

from .results import Results
from .words import tr

# On a layer: a checksum of our styles that its file held when it was last styled.
STYLED_FOR = "egarsa/styled_for"
# On the segments: the field that colours them.
COLOURED_BY = "egarsa/coloured_by"


class _News(QObject):
    # With its path: an algorithm has written to a results file, perhaps from outside the dock.
    written = pyqtSignal(object)


news = _News()


def copy_for_engine(source: QgsProcessingFeatureSource, stem: Path, context: QgsProcessingContext) -> Path:
    """The features as QGIS shows them: selected, filtered, edited, and with the project's datum shift."""
    spatial = source.wkbType() != Qgis.WkbType.NoGeometry
    if spatial and not source.sourceCrs().isValid():
        raise QgsProcessingException(
            tr("The layer {0} has no CRS. Assign one in its properties.").format(source.sourceName())
        )
    wgs84 = QgsCoordinateReferenceSystem("EPSG:4326")
    transform = QgsCoordinateTransform(source.sourceCrs(), wgs84, context.transformContext())
    path = stem.with_suffix(".gpkg" if spatial else ".csv")
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName, options.fileEncoding = ("GPKG" if spatial else "CSV"), "UTF-8"
    # The user's layer may have its own fields named fid or geom.
    options.layerOptions = ["FID=egarsa_fid", "GEOMETRY_NAME=egarsa_geom"] if spatial else []
    # Features keep their ids, which name roads that have no id field and put a selection in order.
    fields = QgsFields(source.fields())
    if spatial:
        fields.append(QgsField("egarsa_fid", QMetaType.Type.LongLong))
    writer = QgsVectorFileWriter.create(str(path), fields, source.wkbType(), wgs84, context.transformContext(), options)
    # The engine counts and skips degenerate lines itself.
    unchecked = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
    for feature in source.getFeatures(QgsFeatureRequest(), unchecked):
        if spatial:
            feature.setAttributes([*feature.attributes(), feature.id()])
        if feature.hasGeometry():
            geometry = feature.geometry()
            try:
                geometry.transform(transform)
            except QgsCsException as error:
                raise QgsProcessingException(
                    tr("The coordinates of {0} do not fit its CRS.").format(source.sourceName())
                ) from error
            feature.setGeometry(geometry)
        if not writer.addFeature(feature):
            raise QgsProcessingException(
                tr("{0} could not be copied: {1}").format(source.sourceName(), writer.lastError())
            )
    # Only deleting the writer closes the file.
    del writer
    return path


def file_of(layer: QgsMapLayer | None) -> Path | None:
    path = layer and source_parts(layer).get("path")
    return Path(path).resolve() if path and Path(path).is_file() else None


def crs_text(crs: QgsCoordinateReferenceSystem) -> str:
    return crs.authid() if crs.authid().startswith("EPSG:") else crs.toWkt(Qgis.CrsWktVariant.Preferred)


def has_own_datum_shift(crs: QgsCoordinateReferenceSystem, context: QgsProcessingContext) -> bool:
    """Whether the project names a transformation between this CRS and WGS 84. The engine knows only PROJ's default."""
    return context.transformContext().hasTransform(crs, QgsCoordinateReferenceSystem("EPSG:4326"))


def table_of(layer: QgsMapLayer) -> str | None:
    return source_parts(layer).get("layerName")


def layers_of(path: Path, project: QgsProject) -> list[QgsVectorLayer]:
    """Those of the layer tree that come from this file."""
    return [node.layer() for node in project.layerTreeRoot().findLayers() if file_of(node.layer()) == path.resolve()]


def audit_layers(project: QgsProject, only_visible: bool = False) -> list[QgsVectorLayer]:
    """The layers of all audits, from the top of the layer tree down. Those that are hidden come last."""
    nodes = sorted(project.layerTreeRoot().findLayers(), key=lambda node: not node.isVisible())
    layers = (node.layer() for node in nodes if node.isVisible() or not only_visible)
    return [layer for layer in layers if layer and layer.customProperty(STYLED_FOR)]


def open_audit(project: QgsProject) -> QgsVectorLayer | None:
    """Returns the segments of the uppermost audit on the map."""
    return next((layer for layer in audit_layers(project) if table_of(layer) == "segments"), None)


def require_saved(path: Path, project: QgsProject | None) -> None:
    """QGIS holds edits by feature id, and could not save them once the engine has numbered the rows afresh."""
    if edited := [layer.name() for layer in (layers_of(path, project) if project else ()) if layer.isModified()]:
        raise QgsProcessingException(tr("Save or discard your edits to the layer {0} first.").format(edited[0]))


def refresh_results(path: Path, project: QgsProject, restyle: bool = False) -> None:
    """With `restyle`, a layer takes its stored style again if that has changed, as from a plan's to an audit's."""
    for layer in layers_of(path, project):
        layer.reload()
        layer.updateFields()
        if restyle and layer.customProperty(STYLED_FOR) != _stored_style(layer):
            layer.loadDefaultStyle()
            layer.setCustomProperty(STYLED_FOR, _stored_style(layer))
            layer.removeCustomProperty(COLOURED_BY)
        layer.triggerRepaint()


def show_results(path: Path, project: QgsProject) -> None:
    """Loads the layers into a group, with their stored styles, or refreshes them. Other audits are hidden."""
    refresh_results(path, project, restyle=True)
    root, present = project.layerTreeRoot(), layers_of(path, project)
    missing = _missing_layers(path, project)
    if not (present or missing):
        return
    # Another audit's colours would cover this one's, or show around its grey.
    for layer in audit_layers(project):
        if layer not in present and (other := root.findLayer(layer).parent()) is not root:
            other.setItemVisibilityChecked(False)
    group = root.findLayer(present[0]).parent() if present else root.insertGroup(0, path.stem)
    group.setItemVisibilityCheckedParentRecursive(True)
    for layer in missing:
        project.addMapLayer(layer, False)
        group.insertLayer(0, layer).setExpanded(table_of(layer) == "segments")


def load_on_completion(path: Path, context: QgsProcessingContext) -> None:
    """The same, in Processing's way."""
    refresh_results(path, context.project(), restyle=True)
    for order, layer in enumerate(_missing_layers(path, context.project())):
        details = QgsProcessingContext.LayerDetails(layer.name(), context.project(), table_of(layer))
        details.forceName, details.groupName, details.layerSortKey = True, path.stem, order
        context.temporaryLayerStore().addMapLayer(layer)
        context.addLayerToLoadOnCompletion(layer.id(), details)
    news.written.emit(path)


def colour_by(layer: QgsVectorLayer, field: str) -> None:
    """Gives the segments one of the styles that their file holds: by priority, by risk or by a hazard."""
    count, ids, names, *_ = layer.listStylesInDatabase()
    wanted = "EG-ARSA" if field == "priority" else f"EG-ARSA {field}"
    for style_id in (style_id for style_id, name in zip(ids[: max(0, count)], names) if name == wanted):
        document = QDomDocument()
        document.setContent(layer.getStyleFromDatabase(style_id)[0])
        layer.importNamedStyle(document)
        layer.setCustomProperty(COLOURED_BY, field)
        layer.emitStyleChanged()
        layer.triggerRepaint()


def _missing_layers(path: Path, project: QgsProject) -> list[QgsVectorLayer]:
    """From the bottom of the layer tree to its top."""
    names = {table: tr(title) for table, title in json.loads(Results(path).settings().get("layers") or "[]")}
    present = set(map(table_of, layers_of(path, project)))
    layers = [QgsVectorLayer(f"{path}|layername={t}", name, "ogr") for t, name in names.items() if t not in present]
    for layer in layers:
        layer.setCustomProperty(STYLED_FOR, _stored_style(layer))
    return layers


def _stored_style(layer: QgsVectorLayer) -> str:
    count, ids, names, *_ = layer.listStylesInDatabase()
    ours = [style_id for style_id, name in zip(ids[: max(0, count)], names) if name.startswith("EG-ARSA")]
    return str(zlib.crc32("".join(sorted(layer.getStyleFromDatabase(style_id)[0] for style_id in ours)).encode()))


def source_parts(layer: QgsMapLayer) -> dict[str, str]:
    return QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
