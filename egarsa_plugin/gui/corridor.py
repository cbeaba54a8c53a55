"""The dock under the map: a strip chart that is linked to it, and restyling it by one hazard."""

from __future__ import annotations

from qgis.gui import QgsDockWidget
from qgis.PyQt.QtCore import QLineF, QRectF, QSize
from qgis.PyQt.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from qgis.PyQt.QtWidgets import QLabel, QWidget

from ..layers import COLOURED_BY, colour_by, layers_of, table_of
from ..strip import Strip, band_names, road_segments
from ..words import tr
from .session import Session
from .widgets import Text, choice, column, row, set_value, value_of

CLOSEST_M = 200


class CorridorDock(QgsDockWidget):
    def __init__(self, session: Session) -> None:
        super().__init__(tr("EG-ARSA corridor"))
        self.setObjectName("egarsa_corridor")
        self.session = session
        self.road = choice()
        self.shown_by = choice(*((name, field) for field, name in band_names().items()))
        self.chart = Chart(self)
        hint = Text(tr("Click a name to map it. Scroll to zoom."))
        hint.setWordWrap(False)
        for box in (self.road, self.shown_by):
            box.setMinimumContentsLength(14)
        content = column(row(QLabel(tr("Road")), self.road, QLabel(tr("Map")), self.shown_by, hint, None), self.chart)
        content.parts.setContentsMargins(6, 0, 6, 2)
        content.parts.setSpacing(2)
        content.parts.setStretchFactor(self.chart, 1)
        self.setWidget(content)
        self.road.activated.connect(self._go_to_road)
        self.shown_by.currentIndexChanged.connect(self._restyle)
        session.changed.connect(self._read_style)
        session.changed.connect(self._list_roads)
        session.moved.connect(self._follow)

    def _read_style(self) -> None:
        """A layer keeps its colours through a saved project, or a visit to another file."""
        results = self.session.results
        layers = (
            [x for x in layers_of(results.path, self.session.project) if table_of(x) == "segments"] if results else []
        )
        set_value(self.shown_by, layers[0].customProperty(COLOURED_BY, "priority") if layers else "priority")

    def _list_roads(self) -> None:
        results = self.session.results
        roads = [row["road"] for row in results.rows("roads", ["road"])] if results else []
        if roads != [self.road.itemText(index) for index in range(self.road.count())]:
            self.road.clear()
            self.road.addItems(roads)
        self._draw(keep_view=True)

    def _go_to_road(self, *_: object) -> None:
        self._draw(keep_view=False)
        if self.session.results:
            self.session.go_to(
                self.session.results.row("frames", segment_id=self.chart.strip.segments[0]["segment_id"])
                if self.chart.strip
                else None
            )

    def _follow(self) -> None:
        frame, strip = self.session.frame, self.chart.strip
        if frame and frame["road"] != self.road.currentText():
            self.road.setCurrentText(frame["road"])
            self._draw(keep_view=False)
        elif frame and strip and not strip.from_m <= frame["chain_m"] <= strip.to_m:
            self.chart.look_at(frame["chain_m"], strip.to_m - strip.from_m, 0.5)
        self.chart.update()

    def _draw(self, keep_view: bool) -> None:
        results, old = self.session.results, self.chart.strip
        segments = road_segments(results, self.road.currentText()) if results and self.road.count() else []
        if old and keep_view and [s["segment_id"] for s in old.segments] == [s["segment_id"] for s in segments]:
            old.segments = segments
        else:
            self.chart.strip = Strip.whole(segments) if segments else None
        self.chart.update()

    def _restyle(self, *_: object) -> None:
        results, field = self.session.results, value_of(self.shown_by)
        for layer in layers_of(results.path, self.session.project) if results else []:
            if table_of(layer) == "segments":
                if layer.customProperty(COLOURED_BY, "priority") != field:
                    colour_by(layer, field)
            elif table_of(layer) == "frames":
                # They show risk, in the colours that a hazard's severity now has.
                node = self.session.project.layerTreeRoot().findLayer(layer)
                node.setItemVisibilityChecked(field in ("priority", "risk"))
        self.chart.update()


class Chart(QWidget):
    def __init__(self, dock: CorridorDock) -> None:
        super().__init__()
        self.dock, self.session = dock, dock.session
        self.strip: Strip | None = None
        self.setMinimumHeight(185)

    def sizeHint(self) -> QSize:
        return QSize(500, 210)

    def look_at(self, metres: float, width_m: float, share: float) -> None:
        """Shows so many metres, with this chainage at that share of the way across."""
        if self.strip:
            whole = Strip.whole(self.strip.segments)
            width_m = min(max(width_m, CLOSEST_M), whole.to_m - whole.from_m)
            self.strip.from_m = min(max(metres - share * width_m, whole.from_m), whole.to_m - width_m)
            self.strip.to_m = self.strip.from_m + width_m
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.strip:
            return
        painter, font, frame = QPainter(self), self.font(), self.session.frame
        font.setPixelSize(min(14, self.height() // 21))
        painter.setFont(font)
        # On white in any theme: the dark red of High would sink into a dark one.
        painter.fillRect(self.rect(), QColor("white"))
        self.strip.paint(
            painter,
            QRectF(self.rect().adjusted(4, 2, 0, -2)),
            QColor("black"),
            value_of(self.dock.shown_by),
        )
        if (
            frame
            and frame["road"] == self.dock.road.currentText()
            and self.strip.from_m <= frame["chain_m"] <= self.strip.to_m
        ):
            x, plot = self.strip.x(frame["chain_m"]), self.strip.plot
            painter.setPen(QPen(QColor("#00a0dc"), 3))
            painter.drawLine(QLineF(x, plot.top(), x, plot.bottom()))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        strip, results = self.strip, self.session.results
        if not strip or not strip.plot or not results:
            return
        if event.pos().x() < strip.plot.left():
            set_value(self.dock.shown_by, strip.field_at(event.pos().y()))
            return
        metres = strip.metres(event.pos().x())
        segment = min(strip.segments, key=lambda s: max(s["from_m"] - metres, metres - s["to_m"]))
        frames = results.rows("frames", segment_id=segment["segment_id"])
        self.session.go_to(min(frames, key=lambda frame: abs(frame["chain_m"] - metres), default=None))

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.strip and self.strip.plot:
            metres, width_m = self.strip.metres(event.position().x()), self.strip.to_m - self.strip.from_m
            self.look_at(
                metres, width_m * 0.7 ** (event.angleDelta().y() / 120), (metres - self.strip.from_m) / width_m
            )
