"""What the pages share: the results file in hand, and the frame in view."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any, Callable

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsProcessingException,
    QgsProject,
    QgsRectangle,
)
from qgis.gui import QgisInterface
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from ..layers import audit_layers, file_of, layers_of, news, refresh_results, show_results, table_of
from ..results import Results, Row
from ..words import tr
from .tasks import Tasks

WGS84 = QgsCoordinateReferenceSystem("EPSG:4326")
# This is about 400 m.
LEAST_DEGREES = 0.004


class Session(QObject):
    # Another file, or none; what the file holds; another frame, or none.
    opened = pyqtSignal()
    changed = pyqtSignal()
    moved = pyqtSignal()
    # The project's own, passed on so that they end with the plugin.
    layers_added = pyqtSignal()
    cleared = pyqtSignal()

    def __init__(self, iface: QgisInterface) -> None:
        super().__init__()
        self.iface, self.project, self.tasks = iface, QgsProject.instance(), Tasks()
        self.results: Results | None = None
        self.frame: Row | None = None
        self.told_of: set[Path] = set()
        self.links: list[tuple[Any, Callable[..., None]]] = [
            (iface.currentLayerChanged, self._follow_layer),
            (self.project.layersRemoved, self._close_if_gone),
            (self.project.readProject, self.find_results),
            (self.project.layersAdded, lambda _: self.layers_added.emit()),
            (self.project.cleared, lambda: self.cleared.emit()),
            # Later, once Processing has added the layers.
            (news.written, lambda path: QTimer.singleShot(200, lambda: self._follow_file(path))),
        ]
        for signal, slot in self.links:
            signal.connect(slot)

    def dispose(self) -> None:
        for signal, slot in self.links:
            signal.disconnect(slot)
        self.tasks.stop_all()
        self.results, self.links = None, []

    def open(self, path: Path, add_layers: bool = True) -> None:
        if self.results and self.results.path == path.resolve():
            self.results.reload()
            results = self.results
        else:
            results = Results(path)
        if results.is_old():
            self.tasks.ask(
                ["rank", str(path)], lambda _, error: self.complain(error) if error else self._reopen(results)
            )
            return
        is_new, self.results = results is not self.results, results
        if add_layers:
            is_first = not layers_of(path, self.project)
            show_results(path, self.project)
            if is_first:
                self.zoom_to_all()
        if is_new:
            self.frame = None
            self.opened.emit()
        self.refresh()

    def refresh(self) -> None:
        if self.results and not self.results.path.is_file():
            self.complain(
                tr("{0} has been moved or deleted. Open it again on the Inspect tab.").format(self.results.path)
            )
            self._close()
        if self.results:
            self.results.reload()
            refresh_results(self.results.path, self.project)
            self.frame = self.frame and self.results.row("frames", frame_id=self.frame["frame_id"])
            self.changed.emit()

    def loaded_audits(self) -> Iterator[Results]:
        """Yields the audits that are on the map, from the uppermost down. Only if there is none, the one in hand."""
        for path in self._paths_on_map() or ([self.results.path] if self.results else []):
            yield self.results if self.results and self.results.path == path else Results(path)

    def go_to(self, frame: Row | None) -> None:
        if frame:
            self.frame = frame
            self.moved.emit()

    def to_map(self) -> QgsCoordinateTransform:
        return QgsCoordinateTransform(WGS84, self.iface.mapCanvas().mapSettings().destinationCrs(), self.project)

    def zoom_to_all(self) -> None:
        if self.results:
            self.zoom_to(self.results.layer("segments").extent(), margin=0.08)

    def zoom_to(self, place: QgsRectangle, margin: float = 0.4) -> None:
        """`place` is in WGS 84. A small one is shown with its surroundings."""
        size = max(place.width(), place.height(), LEAST_DEGREES)
        self.iface.mapCanvas().setExtent(self.to_map().transformBoundingBox(place.buffered(margin * size)))
        self.iface.mapCanvas().refresh()

    def complain(self, error: str) -> None:
        self.iface.messageBar().pushMessage(tr("EG-ARSA"), escape(error), Qgis.MessageLevel.Warning, 0)

    def find_results(self, *_: object) -> None:
        for node in sorted(self.project.layerTreeRoot().findLayers(), key=lambda node: not node.isVisible()):
            if not self.results:
                self._follow_layer(node.layer())

    def _reopen(self, results: Results) -> None:
        results.reload()
        self.open(results.path)

    def _follow_layer(self, layer: object) -> None:
        path = file_of(layer)
        if (
            path
            and table_of(layer) in ("segments", "frames", "stretches", "spots")
            and not (self.results and self.results.path == path)
        ):
            # A layer of such a name need not be ours: an export has them too.
            with suppress(QgsProcessingException):
                if not Results(path).is_old():
                    self.open(path, add_layers=False)
                elif path not in self.told_of:
                    self.told_of.add(path)
                    self.complain(
                        tr("{0} is from an earlier version. To upgrade it, open it on the Inspect tab.").format(
                            path.name
                        )
                    )

    def _follow_file(self, path: Path) -> None:
        if not (self.links and layers_of(path, self.project)):
            return
        # The user may have turned to another audit while the algorithm ran.
        if not self.results or self.results.path == path.resolve() or path.resolve() in self._paths_on_map():
            self.open(path, add_layers=False)

    def _paths_on_map(self) -> list[Path]:
        return list(filter(None, dict.fromkeys(map(file_of, audit_layers(self.project, only_visible=True)))))

    def _close_if_gone(self, *_: object) -> None:
        if self.results and not layers_of(self.results.path, self.project):
            self._close()

    def _close(self) -> None:
        self.results = self.frame = None
        self.opened.emit()
        self.changed.emit()
