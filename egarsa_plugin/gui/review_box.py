"""Giving a verdict on the frame in view."""

from __future__ import annotations

from typing import Any

from qgis.PyQt.QtWidgets import QCheckBox, QWidget

from ..words import CATEGORIES, LEVELS, NOT_SEEN, hazard_names, level_name, tr
from .review_window import ReviewWindow
from .session import Session
from .widgets import Form, Text, button, choice, column, line, row, set_value, value_of


class ReviewBox:
    def __init__(self, session: Session) -> None:
        self.session = session
        levels = [(level_name(level), level) for level in reversed(LEVELS)]
        self.risk, self.note = choice((tr("Choose…"), None), *levels), line(tr("Note"))
        self.hazards = {field: choice((level_name(NOT_SEEN), NOT_SEEN), *levels) for field in CATEGORIES}
        self.hazard_form = Form(*((hazard_names()[field], box) for field, box in self.hazards.items()))
        self.hazard_form.hide()
        # Hazards count as reviewed only if the reviewer looked at them.
        self.with_hazards = QCheckBox(tr("Hazards too"))
        self.with_hazards.toggled.connect(self.hazard_form.setVisible)
        self.save, self.next = button(tr("Confirm"), self._save), button(tr("Review many…"), self.open_window)
        self.why = Text()
        self.details: QWidget = column(self.hazard_form)
        self.controls: QWidget = column(
            self.why, row(self.risk, self.note), row(self.with_hazards, self.save, self.next)
        )
        self.window: ReviewWindow | None = None
        self.is_saving = False
        self.with_hazards.toggled.connect(self._name_the_button)
        for box in (self.risk, *self.hazards.values()):
            box.currentIndexChanged.connect(self._name_the_button)
        self.note.returnPressed.connect(self.save.click)
        session.opened.connect(self.fill)
        session.moved.connect(self.fill)
        session.changed.connect(self._fill_if_changed)
        self.fill()

    def fill(self) -> None:
        frame, self.filled_from = self.session.frame, self._findings()
        self.why.say("")
        set_value(self.risk, frame and frame["risk"])
        self.note.setText((frame and frame["note"]) or "")
        for field, box in self.hazards.items():
            set_value(box, frame and frame[field])
        self._name_the_button()

    def _fill_if_changed(self) -> None:
        """As when the model answers for the frame in view."""
        if self.filled_from != self._findings():
            self.fill()

    def _findings(self) -> list[object]:
        return [(self.session.frame or {}).get(field) for field in ("risk", *CATEGORIES)]

    def _name_the_button(self, *_: object) -> None:
        frame = self.session.frame or {}
        boxes = {"risk": self.risk, **(self.hazards if self.with_hazards.isChecked() else {})}
        self.save.setText(
            tr("Confirm") if all(value_of(box) == frame.get(f) for f, box in boxes.items()) else tr("Correct")
        )
        for widget in (self.risk, self.note, self.with_hazards):
            widget.setEnabled(bool(frame.get("image_id")))
        self.save.setEnabled(bool(frame.get("image_id") and value_of(self.risk)) and not self.is_saving)
        self.next.setEnabled(self.session.results is not None and not self.is_saving)

    def _save(self) -> None:
        results, frame = self.session.results, self.session.frame
        if not results or not frame:
            return
        arguments = [
            "review",
            str(results.path),
            frame["frame_id"],
            f"--risk={value_of(self.risk)}",
            f"--note={self.note.text()}",
        ]
        if self.with_hazards.isChecked():
            arguments += [f"--hazard={CATEGORIES[field]}={value_of(box)}" for field, box in self.hazards.items()]

        def saved(_: Any, error: str) -> None:
            self.is_saving = False
            self.session.refresh()
            self._name_the_button()
            self.why.say(error or tr("Saved."))

        # A button that is disabled would pass the focus on, and the arrow keys would no longer step.
        self.controls.parentWidget().setFocus()
        self.is_saving = True
        self._name_the_button()
        if feedback := self.session.tasks.ask(arguments, saved):
            # The verdict shows at once, and the stretches when they are ranked.
            feedback.heard.connect(lambda event: self.session.refresh() if event["event"] == "written" else None)

    def open_window(self) -> None:
        results = self.session.results
        if results and not (self.window and self.window.isVisible() and self.window.results is results):
            self.window = ReviewWindow(self.session, results)
        if self.window:
            self.window.show()
            self.window.activateWindow()
