"""Reviewing at speed: a large photo, one key for a verdict, and the next frame at once."""

from __future__ import annotations

from typing import Any, Callable

from qgis.PyQt.QtCore import QEvent, Qt
from qgis.PyQt.QtGui import QAction, QCloseEvent, QKeySequence
from qgis.PyQt.QtWidgets import QCheckBox, QHBoxLayout, QMessageBox, QPushButton, QVBoxLayout, QWidget

from ..results import Results, Row
from ..words import LEVELS, credit, level_name, road_and_chainage, service_title, status_text, tr
from .photo import Photo, Pictures, is_showable, open_link
from .review_saver import ReviewSaver, Step
from .session import Session
from .widgets import Text, button, column, row

# The queue is asked for so many frames, and again when only so many are left. Photos are fetched so far ahead.
QUEUE_LENGTH, QUEUE_LOW, FETCHED_AHEAD = 45, 20, 16


class ReviewWindow(QWidget):
    def __init__(self, session: Session, results: Results) -> None:
        super().__init__(session.iface.mainWindow(), Qt.WindowType.Window)
        self.setWindowTitle(tr("Review: {0}").format(results.path.name))
        self.session, self.results, self.pictures = session, results, Pictures(session.tasks, results)
        self.saver = ReviewSaver(session.tasks, results.path)
        # Each entry is a frame with the reason to review it. The first is in view.
        self.queue: list[tuple[Row, str]] = []
        self.history: list[tuple[tuple[Row, str], Step | None]] = []
        self.frames: dict[int, Row | None] = {}
        # The site that is named on the screen. A key decides this one with these ends, or none.
        self.site: Row | None = None
        self.is_asking, self.is_exhausted, self.is_dock_stale = False, False, False
        self.photo, self.behind, self.ahead = (Photo(self.pictures) for _ in range(3))
        self.place, self.why, self.answer, self.last, self.progress, self.agreement = (
            Text(bold=True),
            *(Text() for _ in range(5)),
        )
        self.link, self.opens_links = button("", lambda: open_link(self.frame())), QCheckBox(tr("Open it by itself"))
        self.verdicts = [
            self._key(f"{level_name(level)} ({key})", str(key), lambda level=level: self.decide(level))  # type: ignore[misc]
            for key, level in enumerate(LEVELS, 1)
        ]
        self.site_verdicts = [
            self._key(tr("Confirm the site (C)"), "C", lambda: self.decide_site("confirmed")),
            self._key(tr("Dismiss the site (D)"), "D", lambda: self.decide_site("dismissed")),
        ]
        self.skip = self._key(tr("Skip (Right)"), "Right", lambda: self._advance(None))
        self.back = self._key(tr("Undo (Backspace)"), "Backspace", self.undo)
        self._arrange()
        self.saver.changed.connect(self._follow_saver)
        self._ask_queue()
        self._show()

    def frame(self) -> Row | None:
        return self.queue[0][0] if self.queue else None

    def decide(self, level: str) -> None:
        frame = self.frame()
        if frame and self._can_be_seen(frame):
            step = Step(self.place.text(), frame_id=frame["frame_id"], risk=level)
            self.saver.add(step)
            said = tr("Last frame: you said {0}, and the model {1}.")
            self.last.say(said.format(level_name(level), level_name(frame["model_risk"])))
            self._advance(step)

    def decide_site(self, status: str) -> None:
        if site := self.site:
            step = Step(site["site_name"], site_id=site["site_id"], chainage=site["chainage"], status=status)
            self.saver.add(step)
            self.last.say(tr("Last site: {0}.").format(step.name))
            self._advance(step)

    def undo(self) -> None:
        if self.history:
            entry, step = self.history.pop()
            if step:
                self.saver.take_back(step)
            self.queue.insert(0, entry)
            self.last.say("")
            self._show()

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.saver.error and self.saver.unsaved():
            question = tr("{0} verdict(s) could not be saved. Close, and lose them?").format(self.saver.unsaved())
            if QMessageBox.question(self, tr("EG-ARSA"), question) != QMessageBox.StandardButton.Yes:
                self.saver.send()
                event.ignore()
                return
        if self.saver.lost or self.saver.moved:
            self.session.complain(self.saver.faults())
        self.session.refresh()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange:
            self._refresh_dock()

    def _can_be_seen(self, frame: Row) -> bool:
        """A key that is pressed before the photo shows, or when nothing can show it, is no verdict on it."""
        picture = self.pictures.known.get(frame["frame_id"])
        return not is_showable(frame) or isinstance(picture, bytes) or bool(picture and frame["link"])

    def _key(self, label: str, key: str, action: Callable[[], object]) -> QPushButton:
        made = button(label, action)
        made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        # A button's own shortcut would wait a tenth of a second, to animate the click.
        shortcut = QAction(made)
        shortcut.setShortcut(QKeySequence(key))
        shortcut.setAutoRepeat(False)
        shortcut.triggered.connect(made.click)
        self.addAction(shortcut)
        return made

    def _arrange(self) -> None:
        for small in (self.behind, self.ahead):
            small.setFixedSize(260, 165)
        neighbours = Text(tr("Behind")), self.behind, Text(tr("Ahead")), self.ahead
        side = column(self.place, self.why, self.answer, row(self.link, self.opens_links), None, *neighbours)
        side.setFixedWidth(260)
        layout, top = QVBoxLayout(self), QHBoxLayout()
        top.addWidget(self.photo, 1)
        top.addWidget(side)
        layout.addLayout(top, 1)
        layout.addWidget(row(*self.verdicts, self.skip, self.back, None, *self.site_verdicts))
        layout.addWidget(row(self.progress, self.last, self.agreement))
        self.resize(self.session.iface.mainWindow().size() * 0.95)

    def _advance(self, step: Step | None) -> None:
        if self.queue:
            self.history.append((self.queue.pop(0), step))
            self._show()
            self._ask_queue()

    def _ask_queue(self) -> None:
        def answered(done: Any, error: str) -> None:
            self.is_asking = False
            if error:
                self.why.say(error)
                return
            seen = {entry[0]["frame_id"] for entry in (*self.queue, *(entry for entry, _ in self.history))}
            new = [(self.results.row("frames", frame_id=key), why) for key, why in done["queue"] if key not in seen]
            was_empty, self.is_exhausted = not self.queue, not new
            self.queue += [(frame, why) for frame, why in new if frame]
            if done["sampled"]:
                words = tr("Random sample: reviewers agreed on {agreed} of {sampled} ({low:.0%} to {high:.0%}).")
                self.agreement.say(words.format(**done))
            if was_empty:
                self._show()

        if len(self.queue) <= QUEUE_LOW and not (self.is_asking or self.is_exhausted):
            self.is_asking = True
            # Frames that were skipped, or are not saved yet, come again.
            length = QUEUE_LENGTH + self.saver.unsaved() + sum(not (step and step.risk) for _, step in self.history)
            self.session.tasks.ask(["queue", str(self.results.path), f"--length={length}"], answered)

    def _neighbour(self, frame: Row, by: int) -> Row | None:
        fid = frame["fid"] + by
        if fid not in self.frames:
            self.frames[fid] = self.results.row("frames", fid=fid)
        found = self.frames[fid]
        return found if found and (found["road"], found["route"]) == (frame["road"], frame["route"]) else None

    def _site(self) -> Row | None:
        """A frame of the random sample keeps its site's rank hidden too."""
        if not self.queue or self.queue[0][1] == "random":
            return None
        segment = self.results.row("segments", segment_id=self.queue[0][0]["segment_id"])
        return self.results.row("stretches", site_id=segment["site_id"]) if segment and segment["site_id"] else None

    def _show(self) -> None:
        frame, site = self.frame(), self._site()
        self.site = site
        self.photo.show_frame(frame)
        self.behind.show_frame(frame and self._neighbour(frame, -1))
        self.ahead.show_frame(frame and self._neighbour(frame, 1))
        for widget in (*self.verdicts, self.skip):
            widget.setEnabled(frame is not None)
        for widget in self.site_verdicts:
            widget.setEnabled(site is not None)
        self.back.setEnabled(bool(self.history))
        self.link.setVisible(bool(frame and frame["link"]))
        self.opens_links.setVisible(bool(frame and not is_showable(frame)))
        self._count()
        if not frame:
            self.place.say(tr("There are no more frames to review.") if self.is_exhausted else tr("Loading…"))
            self.why.say("")
            self.answer.say("")
            return
        coming = [entry[0] for entry in self.queue[:FETCHED_AHEAD]]
        self.pictures.want([*coming, *filter(None, (self._neighbour(own, by) for own in coming[:6] for by in (-1, 1)))])
        self.place.say(road_and_chainage(frame))
        self.why.say(f"{_reasons()[self.queue[0][1]]}\n{credit(frame)}")
        self._tell_answer(frame)
        self.link.setText(tr("Open in {0}").format(service_title(frame)))
        if self.opens_links.isChecked() and not is_showable(frame):
            open_link(frame)

    def _tell_answer(self, frame: Row) -> None:
        answer = (
            "" if self.queue[0][1] == "random" else tr("The model says {0}.").format(level_name(frame["model_risk"]))
        )
        if site := self.site:
            answer += " " + tr("Site of rank {rank}: {site_name}, {length_m:,.0f} m long.").format(**site)
            answer += "" if site["status"] == "open" else f" {status_text(site)}."
        self.answer.say(answer)

    def _count(self) -> None:
        text = tr("{0:,} saved, {1:,} being saved.").format(self.saver.saved, self.saver.unsaved())
        self.progress.say(f"{text} {self.saver.faults()}")

    def _follow_saver(self) -> None:
        self._count()
        # The verdict that was just saved may have moved the ends of the site in view.
        frame, site = self.frame(), self._site()
        if frame and site and self.site and site["site_id"] == self.site["site_id"]:
            self.site = site
            self._tell_answer(frame)
        self.is_dock_stale = True
        if self.isHidden() and not self.saver.sent and self.saver.faults():
            self.session.complain(self.saver.faults())
        self._refresh_dock()

    def _refresh_dock(self) -> None:
        """This waits until the reviewer turns to the main window, since it would slow the keys."""
        if self.is_dock_stale and not self.saver.sent and (self.isHidden() or not self.isActiveWindow()):
            self.is_dock_stale = False
            self.session.refresh()


def _reasons() -> dict[str, str]:
    return {
        "funding": tr("This frame could change which sites are funded."),
        "unsure": tr("The model was unsure of this frame."),
        "contradictory": tr("This frame's risk does not fit the model's own hazards."),
        "random": tr("This frame is from the random sample, so the model's answer is hidden. Do not skip it."),
    }
