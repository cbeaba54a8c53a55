"""A frame's photo. The engine cuts it from the original, and the next ones are fetched ahead."""

from __future__ import annotations

import tempfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

from qgis.PyQt.QtCore import QRect, Qt
from qgis.PyQt.QtGui import QPainter, QPaintEvent, QPixmap
from qgis.PyQt.QtWidgets import QWidget

from ..results import Row
from ..words import may_be_shown, tr
from .session import Session

KEPT = 40
TALLEST = 420


class Photo(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        # A picture, or why there is none, by frame id.
        self.known: OrderedDict[str, QPixmap | str] = OrderedDict()
        self.wanted: list[Row] = []
        self.is_fetching = False
        session.opened.connect(self.known.clear)

    def show_frames(self, frames: list[Row]) -> None:
        """The first is shown."""
        self.wanted = frames
        self.setVisible(_is_showable(frames[0]))
        self._fetch()
        self.update()

    def picture(self) -> QPixmap | str:
        return self.known.get(self.wanted[0]["frame_id"], tr("Loading…")) if self.wanted else ""

    def fit(self, width: int, height: int) -> None:
        self.setFixedHeight(max(0, min(TALLEST, width * 3 // 4, height // 2)))

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, picture = QPainter(self), self.picture()
        if isinstance(picture, str):
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, picture)
            return
        area = QRect(self.rect().topLeft(), picture.size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio))
        area.moveCenter(self.rect().center())
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawPixmap(area, picture)

    def _fetch(self) -> None:
        ids = [
            frame["frame_id"] for frame in self.wanted if _is_showable(frame) and frame["frame_id"] not in self.known
        ]
        results = self.session.results
        if self.is_fetching or not ids or not results:
            return
        # The one in view does not wait for the others.
        ids = ids[:1] if ids[0] == self.wanted[0]["frame_id"] else ids
        folder = tempfile.TemporaryDirectory(prefix="egarsa")

        def arrived(done: Any, error: str) -> None:
            with folder:
                for frame_id in ids:
                    fault = error or done["missing"].get(frame_id)
                    self.known[frame_id] = (
                        (self._small(frame_id) or fault)
                        if fault
                        else QPixmap(str(Path(folder.name, f"{frame_id}.jpg")))
                    )
            while len(self.known) > KEPT:
                self.known.popitem(last=False)
            self.is_fetching = False
            self.update()
            self._fetch()

        self.is_fetching = True
        self.session.tasks.ask(["photos", str(results.path), *ids, f"--output={folder.name}"], arrived)

    def _small(self, frame_id: str) -> QPixmap | None:
        """The results file's own copy, which needs no engine."""
        kept = self.session.results and self.session.results.row("photos", frame_id=frame_id)
        picture = QPixmap()
        return picture if kept and picture.loadFromData(kept["jpeg"]) else None


def _is_showable(frame: Row) -> bool:
    return bool(frame["image_id"]) and may_be_shown(frame)
