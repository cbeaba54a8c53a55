"""Following a task in a page."""

from __future__ import annotations

import time
from collections import deque

from qgis.PyQt.QtWidgets import (
    QProgressBar,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from ..engine import Event
from ..words import duration, tr
from .tasks import Feedback
from .widgets import Text, button, row


class Progress(QWidget):
    """A task's bar with the time left, and its cancel button."""

    def __init__(self) -> None:
        super().__init__()
        self.bar, self.text, self.cancel = QProgressBar(), Text(), button(tr("Cancel"), self._cancel)
        self.bar.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.text)
        layout.addWidget(row(self.bar, self.cancel))
        self.feedback: Feedback | None = None
        self.stage = ""
        self.marks: deque[tuple[float, int]] = deque(maxlen=500)
        self.hide()

    def follow(self, feedback: Feedback) -> None:
        self.feedback, self.stage = feedback, ""
        feedback.heard.connect(self._heard)
        feedback.doing.connect(self._doing)
        feedback.progressChanged.connect(self._advance)
        self.bar.setRange(0, 0)
        self.text.say(tr("Starting…"))
        self.cancel.setEnabled(True)
        self.show()

    def end(self) -> None:
        self.feedback = None
        self.hide()

    def _advance(self, percent: float) -> None:
        # The first answers take a while, and a bar that stands at nought looks stuck.
        self.bar.setRange(0, 100 if percent else 0)
        self.bar.setValue(int(percent))

    def _doing(self, text: str) -> None:
        if not self.stage and self.cancel.isEnabled():
            self.text.say(text)

    def _heard(self, event: Event) -> None:
        if event["event"] == "info":
            self._doing(event["message"])
        if event["event"] != "progress" or not self.cancel.isEnabled():
            return
        if event["stage"] != self.stage:
            self.stage = event["stage"]
            self.marks.clear()
        done, total = event["done"], event["total"]
        self.marks.append((time.monotonic(), done))
        (then, before), (now, _) = self.marks[0], self.marks[-1]
        text = tr("{0}: {1:,} of {2:,}.").format(self.stage, done, total)
        # Answers come in bursts, so the first few say little of the pace.
        if before + min(16, total / 5) < done < total:
            text += " " + tr("About {0} left.").format(duration((total - done) * (now - then) / (done - before)))
        self.text.say(text)

    def _cancel(self) -> None:
        if self.feedback:
            self.feedback.cancel()
            self.cancel.setEnabled(False)
            self.text.say(tr("Stopping…"))
