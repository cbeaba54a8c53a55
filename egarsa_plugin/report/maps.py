"""The report's maps and strip charts."""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsLayoutItemLegend,
    QgsLayoutItemMap,
    QgsLayoutItemScaleBar,
    QgsLegendRenderer,
    QgsLegendStyle,
    QgsLineSymbol,
    QgsMapLayer,
    QgsMapLayerLegendUtils,
    QgsMapLayerStyle,
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QBuffer, QRectF
from qgis.PyQt.QtGui import QColor, QImage, QPainter

from ..layers import file_of, table_of
from ..results import Results, Row
from ..strip import Strip
from ..words import tr
from .pages import INK, LEFT, MM_A_POINT, SMALL_PT, WIDTH, Pages, font, framed, text_format

# Marks the report's own copies of the layers, which keep the stored style whatever the user does to the map.
FOR_REPORT = "egarsa/for_report"
NARROWEST_M = 400
CHART_HEIGHT, DOTS_A_MM = 72, 9


class Maps:
    def __init__(self, results: Results, project: QgsProject, pages: Pages, background: QgsMapLayer | None) -> None:
        self.project, self.pages = project, pages
        self.layers = {table: _layer(results, table, project) for table in ("frames", "segments", "stretches", "roads")}
        if background and not project.mapLayer(background.id()):
            background = project.addMapLayer(background.clone(), False)
        self.background = [background] if background else []

    def draw(self, extent: QgsRectangle, tables: list[str], *box: float, margin: float = 1.5) -> QgsLayoutItemMap:
        """North up, in the UTM zone of its middle, so that the scale bar is true."""
        middle = extent.center()
        crs = QgsCoordinateReferenceSystem(
            f"EPSG:{(32601 if middle.y() >= 0 else 32701) + int((middle.x() + 180) // 6) % 60}"
        )
        shown = QgsCoordinateTransform(self.layers["segments"].crs(), crs, self.project).transformBoundingBox(extent)
        x, y, width, height = box
        metres_a_mm = margin * max(shown.width() / width, shown.height() / height, NARROWEST_M / width)
        view = QgsLayoutItemMap(self.pages.layout)
        self.pages.put(view, x, y, width, height)
        view.setCrs(crs)
        view.setLayers([*(self.layers[table] for table in tables), *self.background])
        view.setKeepLayerSet(True)
        view.zoomToExtent(QgsRectangle.fromCenterAndSize(shown.center(), metres_a_mm * width, metres_a_mm * height))
        framed(view)
        self._scale_bar(view, metres_a_mm * width / 5, x + 2, y + height - 10)
        self.pages.label("↑ " + tr("N"), text_format(SMALL_PT, bold=True), x + width - 8, y + 2, 8, 5)
        return view

    def label_sites(self, view: QgsLayoutItemMap, sites: list[Row], highlight: bool = False) -> None:
        """On this map alone, only these sites have their rank, and the first three of them the largest."""
        layer = self.layers["stretches"].clone()
        renderer, labels = layer.renderer().rootRule(), layer.labeling().rootRule()

        def among(some: list[Row]) -> str:
            return f"rank IN ({', '.join(str(site['rank']) for site in some) or 0})"

        for rule, own in zip(labels.children(), (sites[:3], sites[3:], [])):
            rule.setFilterExpression(among(own))
        renderer.children()[-1].setFilterExpression(among(sites))
        if highlight:
            glow = QgsLineSymbol.createSimple({"line_color": "0,160,220,90", "line_width": "7", "capstyle": "flat"})
            renderer.children()[-1].setSymbol(glow)
        style = QgsMapLayerStyle()
        style.readFromLayer(layer)
        view.setKeepLayerStyles(True)
        view.setLayerStyleOverrides({self.layers["stretches"].id(): style.xmlData()})

    def legend(self, view: QgsLayoutItemMap, y: float) -> None:
        legend = QgsLayoutItemLegend(self.pages.layout)
        legend.setLinkedMap(view)
        legend.setAutoUpdateModel(False)
        root = legend.model().rootGroup()
        root.removeAllChildren()
        node = root.addLayer(self.layers["segments"])
        QgsLegendRenderer.setNodeLegendStyle(node, QgsLegendStyle.Style.Hidden)
        # The page gives the notes in full, and marks that show only at larger scales are left out.
        items = self.layers["segments"].renderer().legendSymbolItems()
        shown = [index for index, item in enumerate(items) if item.symbol() and item.scaleMaxDenom() <= 0]
        QgsMapLayerLegendUtils.setLegendNodeOrder(node, shown)
        legend.model().refreshLayerLegend(node)
        legend.rstyle(QgsLegendStyle.Style.SymbolLabel).setMargin(QgsLegendStyle.Side.Left, 3.5)
        style = legend.style(QgsLegendStyle.Style.SymbolLabel)
        style.setTextFormat(text_format(SMALL_PT))
        legend.setStyle(QgsLegendStyle.Style.SymbolLabel, style)
        legend.setColumnCount(3)
        legend.setSplitLayer(True)
        legend.setColumnSpace(8)
        self.pages.put(legend, LEFT, y, WIDTH, 16)

    def _scale_bar(self, view: QgsLayoutItemMap, about_m: float, x: float, y: float) -> None:
        power = 10 ** (len(str(int(about_m))) - 1)
        metres = max(power * factor for factor in (1, 2, 5) if power * factor <= about_m)
        bar = QgsLayoutItemScaleBar(self.pages.layout)
        bar.setLinkedMap(view)
        bar.setStyle("Line Ticks Up")
        bar.setTextFormat(text_format(7))
        bar.setUnits(Qgis.DistanceUnit.Kilometers if metres >= 1000 else Qgis.DistanceUnit.Meters)
        bar.setUnitLabel("km" if metres >= 1000 else "m")
        bar.setUnitsPerSegment(metres / 1000 if metres >= 1000 else metres)
        bar.setNumberOfSegments(1)
        bar.setNumberOfSegmentsLeft(0)
        bar.setHeight(1.5)
        bar.setLabelBarSpace(1)
        bar.setBackgroundEnabled(True)
        bar.setBackgroundColor(QColor(255, 255, 255, 200))
        self.pages.put(bar, x, y, 10, 5)
        bar.resizeToMinimumWidth()


def chart_png(strip: Strip) -> bytes:
    image = QImage(int(WIDTH * DOTS_A_MM), CHART_HEIGHT * DOTS_A_MM, QImage.Format.Format_RGB32)
    image.fill(QColor("white"))
    painter, letters = QPainter(image), font()
    letters.setPixelSize(round(7.5 * MM_A_POINT * DOTS_A_MM))
    painter.setFont(letters)
    strip.paint(painter, QRectF(image.rect()), QColor(INK))
    painter.end()
    content = QBuffer()
    image.save(content, "PNG")
    return bytes(content.data())


def _layer(results: Results, table: str, project: QgsProject) -> QgsVectorLayer:
    for layer in project.mapLayers().values():
        if layer.customProperty(FOR_REPORT) and file_of(layer) == results.path and table_of(layer) == table:
            layer.reload()
            layer.loadDefaultStyle()
            break
    else:
        layer = project.addMapLayer(
            QgsVectorLayer(f"{results.path}|layername={table}", tr("Report: {0}").format(table)), False
        )
    layer.setCustomProperty(FOR_REPORT, True)
    return layer
