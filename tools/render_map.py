"""Run in QGIS's Python: draws a results file with its stored styles. `render_map.py AUDIT.gpkg MAP.png TITLE`"""

import sys

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsLayoutExporter,
    QgsLayoutItemLegend,
    QgsLayoutItemMap,
    QgsLayoutItemScaleBar,
    QgsLayoutPoint,
    QgsLayoutSize,
    QgsPrintLayout,
    QgsProject,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QRectF, QSize


def render(results: str, image: str, title: str) -> None:
    project = QgsProject()
    mercator = QgsCoordinateReferenceSystem("EPSG:3857")
    # Both are needed for the scale bar to show metres on the ground.
    project.setCrs(mercator)
    project.setEllipsoid("EPSG:7030")
    layers = [QgsVectorLayer(f"{results}|layername={name}", name.capitalize()) for name in ("stretches", "segments")]
    project.addMapLayers(layers)
    layout = QgsPrintLayout(project)
    layout.initializeDefaults()
    layout.pageCollection().page(0).setPageSize(QgsLayoutSize(285, 160))

    extent = QgsCoordinateTransform(layers[1].crs(), mercator, project).transformBoundingBox(layers[1].extent())
    view = QgsLayoutItemMap(layout)
    view.attemptSetSceneRect(QRectF(4, 4, 172, 152))
    view.setCrs(mercator)
    view.setLayers(layers)
    view.zoomToExtent(extent.buffered(0.12 * max(extent.width(), extent.height())))
    view.setFrameEnabled(True)
    layout.addLayoutItem(view)

    legend = QgsLayoutItemLegend(layout)
    legend.setTitle(title)
    legend.setLinkedMap(view)
    legend.attemptMove(QgsLayoutPoint(178, 3))
    layout.addLayoutItem(legend)

    scale = QgsLayoutItemScaleBar(layout)
    scale.setLinkedMap(view)
    scale.applyDefaultSettings()
    scale.applyDefaultSize(Qgis.DistanceUnit.Meters)
    scale.setUnitsPerSegment(2 * scale.unitsPerSegment())
    scale.attemptMove(QgsLayoutPoint(8, 142))
    layout.addLayoutItem(scale)

    if not QgsLayoutExporter(layout).renderPageToImage(0, QSize(), 120).save(image):
        raise SystemExit(f"{image} could not be written.")


if __name__ == "__main__":
    application = QgsApplication([], False)
    application.initQgis()
    render(*sys.argv[1:])
    application.exitQgis()
