"""A strip chart: one road's score and twelve hazards against chainage. The dock and the report both draw it."""

from __future__ import annotations

import math
from dataclasses import dataclass

from qgis.PyQt.QtCore import QLineF, QPointF, QRectF, Qt
from qgis.PyQt.QtGui import QBrush, QColor, QFontMetricsF, QPainter, QPen

from .results import Results, Row
from .words import CATEGORIES, CLEAR, COLOURS, GREY, LEVELS, NOT_SEEN, chainage, hazard_names, level_name, tr

# The score's band is as tall as this many hazards'.
SCORE_ROWS = 3
# Where segments are narrower than a pixel, what comes later here covers what comes earlier.
ORDER = (NOT_SEEN, None, *LEVELS)
LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter


def road_segments(results: Results, road: str) -> list[Row]:
    return results.rows(
        "segments", ["segment_id", "frame_id", "route", "from_m", "to_m", "risk", "score", *CATEGORIES], road=road
    )


@dataclass
class Strip:
    segments: list[Row]
    # The chainage in view.
    from_m: float
    to_m: float
    # Known once it is painted.
    plot: QRectF = None

    @classmethod
    def whole(cls, segments: list[Row]) -> Strip:
        return cls(segments, min(s["from_m"] for s in segments), max(s["to_m"] for s in segments))

    def x(self, metres: float) -> float:
        return self.plot.left() + (metres - self.from_m) / (self.to_m - self.from_m) * self.plot.width()

    def metres(self, x: float) -> float:
        return self.from_m + (x - self.plot.left()) / self.plot.width() * (self.to_m - self.from_m)

    def field_at(self, y: float) -> str | None:
        return next((field for field, band in self.bands().items() if band.top() <= y < band.bottom()), None)

    def paint(self, painter: QPainter, area: QRectF, ink: QColor, marked_field: str | None = None) -> None:
        names, metrics = {"risk": tr("Score and risk"), **hazard_names()}, QFontMetricsF(painter.font())
        line = metrics.height()
        margin = max(map(metrics.horizontalAdvance, names.values())) * 1.12 + line
        self.plot = area.adjusted(margin, line / 4, -1.5 * line, -2.6 * line)
        shown = [s for s in self.segments if s["to_m"] > self.from_m and s["from_m"] < self.to_m]
        for field, band in self.bands().items():
            font = painter.font()
            font.setBold(field == marked_field)
            painter.setFont(font)
            painter.setPen(ink)
            painter.drawText(QRectF(area.left(), band.center().y() - line, margin, 2 * line), LEFT, names[field])
            self._paint_band(painter, band.adjusted(0, 0, 0, -max(1, line / 14)), field, shown)
        font.setBold(False)
        painter.setFont(font)
        painter.setPen(QPen(ink, line / 10))
        for before, after in zip(shown, shown[1:]):
            if before["route"] != after["route"]:
                x = self.x(after["from_m"])
                painter.drawLine(QLineF(x, self.plot.top(), x, self.plot.bottom()))
        self._paint_axis(painter, ink, metrics)
        self._paint_key(painter, QPointF(self.plot.left(), area.bottom() - line), ink, metrics)

    def bands(self) -> dict[str, QRectF]:
        plot = self.plot
        row = plot.height() / (SCORE_ROWS + len(CATEGORIES))
        bands = {"risk": QRectF(plot.left(), plot.top(), plot.width(), SCORE_ROWS * row)}
        for place, field in enumerate(CATEGORIES, SCORE_ROWS):
            bands[field] = QRectF(plot.left(), plot.top() + place * row, plot.width(), row)
        return bands

    def _paint_band(self, painter: QPainter, band: QRectF, field: str, segments: list[Row]) -> None:
        painter.fillRect(band, QColor(CLEAR))
        for segment in sorted(segments, key=lambda segment: ORDER.index(segment[field])):
            level = segment[field]
            if level == NOT_SEEN:
                continue
            left, right = max(band.left(), self.x(segment["from_m"])), min(band.right(), self.x(segment["to_m"]))
            cell = QRectF(left, band.top(), max(1, right - left), band.height())
            if field == "risk" and level:
                cell.setTop(band.bottom() - band.height() * max(0.12, segment["score"] / 100))
            _fill(painter, cell, level)

    def _paint_axis(self, painter: QPainter, ink: QColor, metrics: QFontMetricsF) -> None:
        line, bottom = metrics.height(), self.plot.bottom()
        least = (
            (self.to_m - self.from_m) * 1.6 * metrics.horizontalAdvance(chainage(self.to_m)) / max(1, self.plot.width())
        )
        power = 10 ** math.floor(math.log10(max(1, least)))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        painter.setPen(QPen(ink, line / 14))
        for tick in range(math.ceil(self.from_m / step), math.floor(self.to_m / step) + 1):
            x = self.x(tick * step)
            painter.drawLine(QLineF(x, bottom, x, bottom + line / 4))
            painter.drawText(
                QRectF(x - 5 * line, bottom + line / 4, 10 * line, line),
                Qt.AlignmentFlag.AlignCenter,
                chainage(tick * step),
            )

    def _paint_key(self, painter: QPainter, corner: QPointF, ink: QColor, metrics: QFontMetricsF) -> None:
        line, x = metrics.height(), corner.x()
        for level in (*reversed(LEVELS), NOT_SEEN, None):
            swatch = QRectF(x, corner.y() + 0.15 * line, 1.4 * line, 0.7 * line)
            _fill(painter, swatch, level)
            painter.setPen(QPen(ink, line / 28))
            painter.drawRect(swatch)
            painter.drawText(QRectF(x + 1.7 * line, corner.y(), 20 * line, line), LEFT, level_name(level))
            x += 3 * line + metrics.horizontalAdvance(level_name(level))


def _fill(painter: QPainter, cell: QRectF, level: str | None) -> None:
    painter.fillRect(cell, QColor(COLOURS.get(level or "", CLEAR if level else GREY)))
    if level is None:
        painter.fillRect(cell, QBrush(QColor("#707070"), Qt.BrushStyle.BDiagPattern))
