"""Giving a verdict on the frame in view, and finding the next one to review."""

from __future__ import annotations

from typing import Any

from qgis.PyQt.QtWidgets import QCheckBox, QWidget

from ..words import CATEGORIES, LEVELS, NOT_SEEN, hazard_names, level_name, tr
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
        self.save, self.next = button(tr("Confirm"), self._save), button(tr("Next to review"), self._next)
        self.why, self.agreement = Text(), Text()
        self.details: QWidget = column(self.hazard_form)
        self.controls: QWidget = column(
            self.agreement, self.why, row(self.risk, self.note), row(self.with_hazards, self.save, self.next)
        )
        self.skipped: set[str] = set()
        self.is_saving = False
        for box in (self.risk, self.with_hazards, *self.hazards.values()):
            (box.toggled if box is self.with_hazards else box.currentIndexChanged).connect(self._name_the_button)
        self.note.returnPressed.connect(self.save.click)
        session.opened.connect(self._forget)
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

    def _forget(self) -> None:
        self.skipped.clear()
        self.agreement.say("")
        self.fill()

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
            if not error:
                self._ask_queue(go=False)

        self.is_saving = True
        self._name_the_button()
        if feedback := self.session.tasks.ask(arguments, saved):
            # The verdict shows at once, and the stretches when they are ranked.
            feedback.heard.connect(lambda event: self.session.refresh() if event["event"] == "written" else None)

    def _next(self) -> None:
        self._ask_queue(go=True)

    def _ask_queue(self, go: bool) -> None:
        results = self.session.results
        if not results:
            return

        def answered(done: Any, error: str) -> None:
            if error or results is not self.session.results:
                self.why.say(error)
                return
            if done["sampled"]:
                words = tr("Random sample: reviewers agreed on {agreed} of {sampled} ({low:.0%} to {high:.0%}).")
                self.agreement.say(words.format(**done))
            if go:
                self._go_to_first(done["queue"])

        self.session.tasks.ask(["queue", str(results.path), f"--length={len(self.skipped) + 1}"], answered)

    def _go_to_first(self, queue: list[list[str]]) -> None:
        reasons = {
            "unsure": tr("The model was unsure of this frame."),
            "contradictory": tr("This frame's risk does not fit the model's own hazards."),
            "random": tr("This frame is from the random sample. The sample cannot grow until it is reviewed."),
        }
        for frame_id, why in queue:
            if frame_id not in self.skipped and self.session.results:
                self.skipped.add(frame_id)
                self.session.go_to(self.session.results.row("frames", frame_id=frame_id))
                self.why.say(reasons[why])
                return
        self.skipped.clear()
        self.why.say(
            tr("That was the last. Go on to see those that were skipped.")
            if queue
            else tr("Every audited frame is reviewed.")
        )
