"""A strip chart: one road's estimate and hazards against chainage. The dock and the report both draw it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import groupby

from qgis.PyQt.QtCore import QLineF, QPointF, QRectF, Qt
from qgis.PyQt.QtGui import QBrush, QColor, QFontMetricsF, QPainter, QPen

from .results import Results, Row
from .words import (
    CATEGORIES,
    CLEAR,
    COLOURS,
    GREY,
    LEVELS,
    NOT_SEEN,
    PRIORITIES,
    chainage,
    hazard_names,
    level_name,
    tr,
)

# The estimate's band is as tall as this many of the others.
ESTIMATE_ROWS = 5
# Where segments are narrower than a pixel, what comes later here covers what comes earlier.
ORDER = (NOT_SEEN, None, *LEVELS)
LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter


def road_segments(results: Results, road: str) -> list[Row]:
    fields = ["segment_id", "route", "from_m", "to_m", "risk", "priority", "rank", "est", "est_low", "est_high"]
    return results.rows("segments", [*fields, *CATEGORIES], road=road)


def band_names() -> dict[str, str]:
    return {"priority": tr("Priority"), "risk": tr("Risk"), **hazard_names()}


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
        names, metrics = {**band_names(), "priority": tr("Estimate")}, QFontMetricsF(painter.font())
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
            inner = band.adjusted(0, 0, 0, -max(1, line / 14))
            if field == "priority":
                self._paint_estimate(painter, inner, shown, ink)
            else:
                self._paint_band(painter, inner, field, shown)
        font.setBold(False)
        painter.setFont(font)
        painter.setPen(QPen(ink, line / 10))
        for before, after in zip(shown, shown[1:]):
            if before["route"] != after["route"]:
                x = self.x(after["from_m"])
                painter.drawLine(QLineF(x, self.plot.top(), x, self.plot.bottom()))
        self._paint_axis(painter, ink, metrics)
        self._paint_key(painter, QPointF(area.left(), area.bottom() - line), ink, metrics)

    def bands(self) -> dict[str, QRectF]:
        plot = self.plot
        row = plot.height() / (ESTIMATE_ROWS + 1 + len(CATEGORIES))
        bands = {"priority": QRectF(plot.left(), plot.top(), plot.width(), ESTIMATE_ROWS * row)}
        for place, field in enumerate(("risk", *CATEGORIES), ESTIMATE_ROWS):
            bands[field] = QRectF(plot.left(), plot.top() + place * row, plot.width(), row)
        return bands

    def _paint_band(self, painter: QPainter, band: QRectF, field: str, segments: list[Row]) -> None:
        painter.fillRect(band, QColor(CLEAR))
        for segment in sorted(segments, key=lambda segment: ORDER.index(segment[field])):
            level = segment[field]
            if level == NOT_SEEN:
                continue
            _fill(painter, self._cell(band, segment, segment), level)

    def _cell(self, band: QRectF, first: Row, last: Row) -> QRectF:
        left, right = max(band.left(), self.x(first["from_m"])), min(band.right(), self.x(last["to_m"]))
        return QRectF(left, band.top(), max(1, right - left), band.height())

    def _paint_estimate(self, painter: QPainter, band: QRectF, segments: list[Row], ink: QColor) -> None:
        """Each segment's interval is a bar in its priority's colour, with a line at its estimate."""
        line = QFontMetricsF(painter.font()).height()
        # The scale starts near the road's lowest interval, since most road scores above 50.
        least = 10 * (min((s["est_low"] for s in self.segments if s["est"] is not None), default=0) // 10)
        plot = band.adjusted(0, line, 0, 0)

        def y(score: float) -> float:
            return plot.bottom() - plot.height() * (score - least) / (100 - min(least, 90))

        painter.fillRect(plot, QColor(CLEAR))
        for segment in sorted(segments, key=lambda segment: -(segment["priority"] or 9)):
            cell = self._cell(plot, segment, segment)
            if segment["est"] is None:
                _fill(painter, cell, None)
                continue
            cell.setTop(y(segment["est_high"]))
            cell.setBottom(y(segment["est_low"]))
            painter.fillRect(cell, QColor(PRIORITIES[segment["priority"]]["colour"]))
            mark = QRectF(cell.left(), y(segment["est"]) - line / 16, cell.width(), line / 8)
            painter.fillRect(mark, QColor("white") if segment["priority"] == 1 else ink)
        right = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        for score, top in ((100, plot.top() - line / 2), (least, plot.bottom() - 0.9 * line)):
            painter.drawText(QRectF(plot.left() - 4.2 * line, top, 4 * line, line), right, f"{score:.0f}")
        self._paint_sites(painter, QRectF(band.left(), band.top(), band.width(), line), segments, ink)

    def _paint_sites(self, painter: QPainter, band: QRectF, segments: list[Row], ink: QColor) -> None:
        """A bar lies over each urgent site. Its rank stands on it, unless a more urgent one's is in the way."""
        sites = [list(own) for rank, own in groupby(segments, key=lambda segment: segment["rank"]) if rank]
        taken: list[QRectF] = []
        for site in sorted(sites, key=lambda site: site[0]["rank"]):
            if min(segment["priority"] or 9 for segment in site) > 2:
                continue
            cell, text = self._cell(band, site[0], site[-1]), str(site[0]["rank"])
            painter.fillRect(cell.adjusted(0.5, 0.85 * band.height(), -0.5, 0), ink)
            width = QFontMetricsF(painter.font()).horizontalAdvance(text) + band.height() / 3
            label = QRectF(cell.center().x() - width / 2, band.top() - 0.1 * band.height(), width, band.height())
            if not any(label.intersects(other) for other in taken):
                taken.append(label)
                painter.drawText(label, Qt.AlignmentFlag.AlignCenter, text)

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
        entries = [
            (tr("Priority {0}").format(n) if n == 1 else str(n), look["colour"]) for n, look in PRIORITIES.items()
        ]
        entries += [(level_name(level), COLOURS.get(level, CLEAR)) for level in (*reversed(LEVELS), NOT_SEEN)]
        for name, colour in (*entries, (level_name(None), GREY)):
            swatch = QRectF(x, corner.y() + 0.15 * line, line, 0.7 * line)
            painter.fillRect(swatch, QColor(colour))
            painter.setPen(QPen(ink, line / 28))
            painter.drawRect(swatch)
            painter.drawText(QRectF(x + 1.3 * line, corner.y(), 20 * line, line), LEFT, name)
            x += 2.1 * line + metrics.horizontalAdvance(name)


def _fill(painter: QPainter, cell: QRectF, level: str | None) -> None:
    painter.fillRect(cell, QColor(COLOURS.get(level or "", CLEAR if level else GREY)))
    if level is None:
        painter.fillRect(cell, QBrush(QColor("#707070"), Qt.BrushStyle.BDiagPattern))
