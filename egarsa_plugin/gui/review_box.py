"""Giving a verdict on the frame in view."""

from __future__ import annotations

from collections import deque
from typing import Any

from qgis.PyQt.QtWidgets import QCheckBox, QWidget

from ..words import CATEGORIES, LEVELS, NOT_SEEN, hazard_names, level_name, road_and_chainage, tr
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
        self.fields: dict[str, QWidget] = {"risk": self.risk, "note": self.note, **self.hazards}
        # What each field held when it was last filled in from the file.
        self.filled: dict[str, object] = {}
        # Each is a frame's place, and the command that reviews it. The first is being saved.
        self.unsaved: deque[tuple[str, list[str]]] = deque()
        self.with_hazards.toggled.connect(self._name_the_button)
        for box in (self.risk, *self.hazards.values()):
            box.currentIndexChanged.connect(self._name_the_button)
        self.note.returnPressed.connect(self.save.click)
        session.opened.connect(self.fill)
        session.moved.connect(self.fill)
        session.changed.connect(self._fill_unedited)
        self.fill()

    def fill(self) -> None:
        self.why.say("")
        self._fill_fields(self.fields)

    def _fill_unedited(self) -> None:
        """As when the model answers for the frame in view. What the reviewer has entered meanwhile stays."""
        stored = self.session.frame or {}
        self._fill_fields(
            {f: box for f, box in self.fields.items() if value_of(box) in (self.filled[f], stored.get(f))}
        )

    def _fill_fields(self, fields: dict[str, QWidget]) -> None:
        for field, box in fields.items():
            set_value(box, (self.session.frame or {}).get(field) or "")
            self.filled[field] = value_of(box)
        self._name_the_button()

    def _name_the_button(self, *_: object) -> None:
        frame = self.session.frame or {}
        boxes = {"risk": self.risk, **(self.hazards if self.with_hazards.isChecked() else {})}
        self.save.setText(
            tr("Confirm") if all(value_of(box) == frame.get(f) for f, box in boxes.items()) else tr("Correct")
        )
        for widget in (self.risk, self.note, self.with_hazards):
            widget.setEnabled(bool(frame.get("image_id")))
        self.save.setEnabled(bool(frame.get("image_id") and value_of(self.risk)))
        self.next.setEnabled(self.session.results is not None and not self.unsaved)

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
        review = road_and_chainage(frame), arguments
        # The arrow keys then step along the road again, and do not move in the note.
        self.controls.parentWidget().setFocus()
        # A double click is one review.
        if not self.unsaved or self.unsaved[-1] != review:
            self.unsaved.append(review)
            if len(self.unsaved) == 1:
                self._send()

    def _send(self) -> None:
        place, arguments = self.unsaved[0]

        def saved(_: Any, error: str) -> None:
            self.unsaved.popleft()
            if error:
                # The next review's message would take this one's place.
                self.session.complain(f"{place}: {error}")
            self.session.refresh()
            self._name_the_button()
            self.why.say(error or tr("Saved {0}.").format(place))
            if self.unsaved:
                self._send()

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
