"""The Inspect tab: one frame, with its photo and what was found there."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable

from qgis.core import Qgis, QgsApplication, QgsPointXY, QgsProcessingException, QgsRectangle
from qgis.gui import QgsMapToolEmitPoint, QgsVertexMarker
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtGui import QAction, QColor, QKeySequence, QResizeEvent
from qgis.PyQt.QtWidgets import QFileDialog, QToolButton, QWidget

from ..results import Results, Row
from ..words import (
    CATEGORIES,
    COLOURS,
    GREY,
    LEVELS,
    NOT_SEEN,
    credit,
    estimate_text,
    hazard_names,
    level_name,
    road_and_chainage,
    service_title,
    tr,
)
from .photo import Photo, Pictures, is_showable, open_link
from .review_box import ReviewBox
from .session import Session
from .widgets import Text, button, fill_page, row

CLICK_PIXELS = 9
FETCHED_AHEAD = 3


class InspectPage(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.canvas = session, session.iface.mapCanvas()
        self.tool = QgsMapToolEmitPoint(self.canvas)
        self.tool.canvasClicked.connect(self._clicked)
        self.marker = QgsVertexMarker(self.canvas)
        self.marker.setIconType(QgsVertexMarker.IconType.ICON_CIRCLE)
        self.marker.setIconSize(24)
        self.marker.setPenWidth(3)
        self.marker.setColor(QColor("#00a0dc"))

        self.pick = self._action("mActionIdentify.svg", tr("Click a frame or a segment on the map"), self.start_picking)
        self.pick.setCheckable(True)
        self.tool.setAction(self.pick)
        self.back = self._action(
            "mActionArrowLeft.svg", tr("Back along the road (Left)"), lambda: self.step(-1), "Left"
        )
        self.forward = self._action(
            "mActionArrowRight.svg", tr("On along the road (Right)"), lambda: self.step(1), "Right"
        )
        opener = self._action("mActionFileOpen.svg", tr("Open a results file"), self._open_file)
        relink = self._action("mActionLink.svg", tr("Find photos that were moved"), self._relink)
        self.place, self.risk, self.credit, self.chances, self.findings = (
            Text(bold=True),
            Text(),
            Text(),
            Text(),
            Text(),
        )
        self.site = Text()
        self.photo, self.link = (
            Photo(Pictures(session.tasks, session.results)),
            button("", lambda: open_link(session.frame)),
        )
        self.review = ReviewBox(session)
        head = row(*map(_tool_button, (opener, relink, self.pick, self.back, self.forward)), self.place)
        head.parts.setStretchFactor(self.place, 1)
        body = [self.credit, self.link, self.risk, self.site, self.chances, self.findings, self.review.details]
        # The photo stays in sight while the hazards are scrolled through.
        self.area = fill_page(self, body, [self.review.controls], above=(head, self.photo))
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.review.with_hazards.toggled.connect(lambda: QTimer.singleShot(50, self._scroll_to_hazards))
        session.opened.connect(lambda: self.photo.pictures.follow(session.results))
        session.changed.connect(self._show)
        session.moved.connect(self._arrive)
        self._show()

    def dispose(self) -> None:
        if self.review.window:
            self.review.window.deleteLater()
        self.canvas.unsetMapTool(self.tool)
        self.canvas.scene().removeItem(self.marker)

    def start_picking(self) -> None:
        self.canvas.setMapTool(self.tool)

    def step(self, by: int) -> None:
        self.session.go_to(self._neighbour(by))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.photo.fit(self.width(), self.height() - 120)

    def _scroll_to_hazards(self) -> None:
        self.area.verticalScrollBar().setValue(self.review.details.y() if self.review.with_hazards.isChecked() else 0)

    def _action(self, icon: str, label: str, action: Callable[..., object], key: str = "") -> QAction:
        made = QAction(QgsApplication.getThemeIcon(f"/{icon}"), label, self)
        made.setShortcut(QKeySequence(key))
        made.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        made.triggered.connect(action)
        self.addAction(made)
        return made

    def _neighbour(self, by: int) -> Row | None:
        """Frames are numbered along their roads."""
        results, frame = self.session.results, self.session.frame
        if not results:
            return None
        return results.row("frames", fid=frame["fid"] + by) if frame else results.first_frame()

    def _clicked(self, point: QgsPointXY, *_: object) -> None:
        reach, to_map = CLICK_PIXELS * self.canvas.mapUnitsPerPixel(), self.session.to_map()
        back = Qgis.TransformDirection.Reverse
        around = to_map.transformBoundingBox(QgsRectangle.fromCenterAndSize(point, 2 * reach, 2 * reach), back)
        for results in self.session.loaded_audits():
            if frame := results.frame_near(to_map.transform(point, back), around):
                if results is not self.session.results:
                    self.session.open(results.path, add_layers=False)
                self.session.go_to(frame)
                return

    def _open_file(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, tr("Open a results file"), "", "GeoPackage (*.gpkg)")
        try:
            if path:
                self.session.open(Path(path))
        except QgsProcessingException as error:
            self.session.complain(str(error))

    def _relink(self) -> None:
        def done(answer: Any, error: str) -> None:
            self.photo.pictures.known.clear()
            self.session.refresh()
            self.place.say(error or answer["message"])

        if self.session.results and (folder := QFileDialog.getExistingDirectory(self, tr("Where the photos are now"))):
            self.session.tasks.ask(["relink", str(self.session.results.path), folder], done)

    def _arrive(self) -> None:
        self._show()
        if self.isVisible():
            self.setFocus()
        if not self.canvas.extent().scaled(0.9).contains(self.marker.center()):
            self.canvas.setCenter(self.marker.center())
            self.canvas.refresh()

    def _show(self) -> None:
        results, frame = self.session.results, self.session.frame
        self.marker.setVisible(frame is not None)
        self.link.setVisible(bool(frame and frame["link"]))
        self.review.details.setVisible(frame is not None)
        if not results or not frame:
            self.photo.hide()
            for text in (self.place, self.risk, self.site, self.credit, self.chances):
                text.say("")
            self.findings.say(
                tr("Click a frame or a segment on the map. The arrow keys then step along the road.")
                if results
                else tr("Run an audit, or open a results file.")
            )
            return
        # A run outside QGIS may have numbered the frames afresh.
        if not (point := results.geometry("frames", frame)).isNull():
            self.marker.setCenter(self.session.to_map().transform(point.asPoint()))
        self.place.say(road_and_chainage(frame))
        self.site.say(_site_text(results, frame))
        self.photo.show_frame(frame)
        self.photo.setVisible(is_showable(frame))
        self.photo.pictures.want([frame, *filter(None, map(self._neighbour, (*range(1, FETCHED_AHEAD + 1), -1)))])
        self.credit.say(credit(frame) if frame["image_id"] else "")
        self.link.setText(tr("Open in {0}").format(service_title(frame)))
        self.risk.say(_verdict(frame))
        ink = "white" if frame["risk"] == "High" else "black"
        self.risk.setStyleSheet(
            f"background: {COLOURS.get(frame['risk'], GREY)}; color: {ink}; font-weight: bold; padding: 3px"
        )
        chances = tr(
            "Model: Low {p_low:.0%}, Medium {p_medium:.0%}, High {p_high:.0%}. These rank; they are not calibrated."
        )
        self.chances.say(chances.format(**frame) if frame["p_high"] is not None else frame["reason"])
        self.findings.say(_findings(results, frame))


def _tool_button(action: QAction) -> QToolButton:
    made = QToolButton()
    made.setDefaultAction(action)
    made.setAutoRaise(True)
    return made


def _verdict(frame: Row) -> str:
    if not frame["risk"]:
        return level_name(None)
    text = tr("{0} risk, score {1:.0f}.").format(level_name(frame["risk"]), frame["score"])
    if frame["review"] == "corrected":
        return f"{text} " + tr("Corrected; the model said {0}.").format(level_name(frame["model_risk"]))
    return f"{text} " + tr("Confirmed.") if frame["review"] else text


def _site_text(results: Results, frame: Row) -> str:
    segment = results.row("segments", segment_id=frame["segment_id"])
    if not segment or segment["priority"] is None:
        return ""
    text = tr("Its segment has priority {0}, with an estimate of {1}.").format(
        segment["priority"], estimate_text(segment)
    )
    if site := segment["site_id"] and results.row("stretches", site_id=segment["site_id"]):
        text += " " + tr("It lies in the site of rank {rank}: {site_name} ({site_id}).").format(**site)
    return text


def _findings(results: Results, frame: Row) -> str:
    # During a run, the answer may have arrived since the frame was read.
    said = results.rows("hazards", frame_id=frame["frame_id"]) if frame["model_risk"] else []
    lines = []
    for field, name in hazard_names().items():
        own = [hazard for hazard in said if hazard["category"] == CATEGORIES[field]]
        models = max((hazard["severity"] for hazard in own), key=LEVELS.index, default=NOT_SEEN)
        if own or frame[field] in LEVELS:
            differs = " " + tr("(the model: {0})").format(level_name(models)) if frame[field] != models else ""
            words = " ".join(hazard["observed"] or hazard["name"] for hazard in own)
            lines.append(
                (-(NOT_SEEN, *LEVELS).index(frame[field]), f"• {name}: {level_name(frame[field])}{differs}. {words}")
            )
    hazards = "\n".join(text for _, text in sorted(lines)) or (frame["model_risk"] and tr("No hazard was reported."))
    advice = frame["advice"] and tr("Advice: {0}").format(frame["advice"])
    model = frame["model"] and tr("Model: {0}. {1}").format(frame["model"], frame["model_note"])
    return "\n\n".join(filter(None, (hazards, advice, frame["scene"], model)))
