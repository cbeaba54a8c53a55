"""Frames' photos. The engine cuts them from the originals, and the next ones are fetched ahead."""

from __future__ import annotations

import tempfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

from qgis.PyQt.QtCore import QObject, QPointF, QRectF, QSizeF, Qt, QUrl, pyqtSignal
from qgis.PyQt.QtGui import QDesktopServices, QMouseEvent, QPainter, QPaintEvent, QPixmap, QWheelEvent
from qgis.PyQt.QtWidgets import QWidget

from ..results import Results, Row
from ..words import may_be_shown, tr
from .tasks import Tasks

KEPT = 120
TALLEST = 420
MOST_ZOOM = 8


class Pictures(QObject):
    arrived = pyqtSignal()

    def __init__(self, tasks: Tasks, results: Results | None) -> None:
        super().__init__()
        self.tasks, self.results = tasks, results
        # These are a JPEG, or why there is none, by frame id.
        self.known: OrderedDict[str, bytes | str] = OrderedDict()
        self.wanted: list[Row] = []
        self.is_fetching = False

    def follow(self, results: Results | None) -> None:
        self.results, self.wanted = results, []
        self.known.clear()

    def want(self, frames: list[Row]) -> None:
        """The first is the one in view."""
        self.wanted = frames
        self._fetch()

    def _fetch(self) -> None:
        wanted = dict.fromkeys(frame["frame_id"] for frame in self.wanted if is_showable(frame))
        ids, results = [frame_id for frame_id in wanted if frame_id not in self.known], self.results
        if self.is_fetching or not ids or not results:
            return
        # The one in view does not wait for the others.
        ids = ids[:1] if ids[0] == self.wanted[0]["frame_id"] else ids
        folder = tempfile.TemporaryDirectory(prefix="egarsa")

        def arrived(done: Any, error: str) -> None:
            with folder:
                for frame_id in ids if results is self.results else ():
                    fault = error or done["missing"].get(frame_id)
                    path = Path(folder.name, f"{frame_id}.jpg")
                    self.known[frame_id] = (self._small(frame_id) or fault) if fault else path.read_bytes()
            in_use = {frame["frame_id"] for frame in self.wanted}
            for frame_id in [frame_id for frame_id in self.known if frame_id not in in_use][:-KEPT]:
                del self.known[frame_id]
            self.is_fetching = False
            self.arrived.emit()
            self._fetch()

        self.is_fetching = True
        self.tasks.ask(["photos", str(results.path), *ids, f"--output={folder.name}"], arrived)

    def _small(self, frame_id: str) -> bytes | None:
        """Returns the results file's own copy, which needs no engine."""
        kept = self.results and self.results.row("photos", frame_id=frame_id)
        return bytes(kept["jpeg"]) if kept else None


class Photo(QWidget):
    """The wheel zooms, dragging moves, and a double click shows the whole photo again."""

    def __init__(self, pictures: Pictures) -> None:
        super().__init__()
        self.pictures = pictures
        self.frame: Row | None = None
        self.decoded: QPixmap | None = None
        self.zoom, self.shift, self.grip = 1.0, QPointF(), QPointF()
        pictures.arrived.connect(self.update)

    def show_frame(self, frame: Row | None) -> None:
        if (frame or {}).get("frame_id") != (self.frame or {}).get("frame_id"):
            self.decoded, self.zoom, self.shift = None, 1.0, QPointF()
        self.frame = frame
        self.update()

    def picture(self) -> QPixmap | str:
        if not self.frame or not is_showable(self.frame):
            return ""
        found = self.pictures.known.get(self.frame["frame_id"], tr("Loading…"))
        if isinstance(found, str):
            return found
        if self.decoded is None:
            self.decoded = QPixmap()
            self.decoded.loadFromData(found)
        return self.decoded

    def fit(self, width: int, height: int) -> None:
        self.setFixedHeight(max(0, min(TALLEST, width * 3 // 4, height // 2)))

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, picture = QPainter(self), self.picture()
        if isinstance(picture, str):
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, picture)
            return
        size = QSizeF(picture.size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio)) * self.zoom
        area = QRectF(QPointF(), size)
        area.moveCenter(QRectF(self.rect()).center() + self.shift)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawPixmap(area, picture, QRectF(picture.rect()))

    def wheelEvent(self, event: QWheelEvent) -> None:
        zoom = min(MOST_ZOOM, max(1.0, self.zoom * 1.002 ** event.angleDelta().y()))
        pointer = event.position() - QRectF(self.rect()).center()
        self.shift = pointer + (self.shift - pointer) * (zoom / self.zoom) if zoom > 1 else QPointF()
        self.zoom = zoom
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.grip = QPointF(event.pos()) - self.shift

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.zoom > 1:
            self.shift = QPointF(event.pos()) - self.grip
            self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.zoom, self.shift = 1.0, QPointF()
        self.update()


def is_showable(frame: Row) -> bool:
    return bool(frame["image_id"]) and may_be_shown(frame)


def open_link(frame: Row | None) -> None:
    link = QUrl((frame or {}).get("link") or "")
    # The file may come from anyone, so nothing but a web page is opened.
    if link.scheme() == "https":
        QDesktopServices.openUrl(link)
