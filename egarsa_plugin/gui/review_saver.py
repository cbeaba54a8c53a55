"""Saving verdicts in the background, in the order in which they were given."""

from __future__ import annotations

import tempfile
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgis.PyQt.QtCore import QObject, pyqtSignal

from ..engine import Event
from ..words import status_name, tr
from .tasks import Tasks

# A verdict on a site can fail for good, and must not hold up the later ones for ever.
MOST_TRIES = 2


@dataclass(eq=False)
class Step:
    """A risk for a frame, a status for a site, or the taking back of another step."""

    # As the reviewer knows the frame or the site.
    name: str
    frame_id: str = ""
    risk: str = ""
    site_id: str = ""
    chainage: str = ""
    status: str = ""
    undoes: Step | None = None
    tries: int = 0
    is_saved: bool = False
    has_moved: bool = False

    def hear(self, event: Event) -> None:
        self.has_moved |= event.get("code") == "site_moved"

    def options(self) -> list[str]:
        """Those of `egarsa review`, for a step that goes alone."""
        if self.undoes:
            return [self.undoes.frame_id or f"--site={self.undoes.site_id}", "--undo"]
        return [f"--site={self.site_id}", f"--chainage={self.chainage}", f"--status={self.status}"]


class ReviewSaver(QObject):
    changed = pyqtSignal()

    def __init__(self, tasks: Tasks, results: Path) -> None:
        super().__init__()
        self.tasks, self.results = tasks, results
        self.waiting: deque[Step] = deque()
        self.sent: list[Step] = []
        # A verdict counts as saved only once the engine has committed it.
        self.saved = 0
        # Why the waiting steps have not been saved yet, and why others never will be.
        self.error = ""
        self.lost: list[str] = []
        self.moved: list[Step] = []

    def unsaved(self) -> int:
        return len(self.waiting) + len(self.sent)

    def faults(self) -> str:
        # The window has gone on to other sites, so the reviewer must not be told to press the key again.
        words = tr("Not saved, because the site's ends have changed: {0}. Use the Sites tab.")
        sites = "; ".join(f"{step.name} ({status_name(step.status)})" for step in self.moved)
        return " ".join(filter(None, [sites and words.format(sites), *self.lost, self.error]))

    def add(self, step: Step) -> None:
        self.waiting.append(step)
        self.send()

    def take_back(self, step: Step) -> None:
        if step in self.waiting:
            self.waiting.remove(step)
        else:
            self.add(Step(step.name, undoes=step))

    def send(self) -> None:
        """Verdicts on frames that came while the engine was busy go together."""
        if self.sent:
            return
        # To undo a verdict that was never saved would take back an older one.
        while self.waiting and (undone := self.waiting[0].undoes) and not undone.is_saved:
            self.waiting.popleft()
        if not self.waiting:
            return
        self.sent = [self.waiting.popleft()]
        while self.sent[0].risk and self.waiting and self.waiting[0].risk:
            self.sent.append(self.waiting.popleft())
        folder = tempfile.TemporaryDirectory(prefix="egarsa")
        sheet = Path(folder.name, "verdicts.csv")
        sheet.write_text("frame_id,verdict\n" + "".join(f"{s.frame_id},{s.risk}\n" for s in self.sent), "utf-8")

        def done(answer: Any, error: str) -> None:
            folder.cleanup()
            self._finish(answer, error)
            self.changed.emit()

        options = [f"--from={sheet}", "--new"] if self.sent[0].risk else self.sent[0].options()
        first = self.sent[0]
        # A step that did not reach the engine, as during an unsaved edit, has not had its try.
        if feedback := self.tasks.ask(["review", str(self.results), *options], done):
            first.tries += 1
            feedback.heard.connect(first.hear)

    def _finish(self, answer: Any, error: str) -> None:
        sent, self.sent, self.error = self.sent, [], ""
        first = sent[0]
        if error and not first.has_moved and (first.risk or first.tries < MOST_TRIES):
            # They are tried again with the next verdict.
            self.waiting.extendleft(reversed(sent))
            self.error = error
            return
        if first.has_moved:
            self.moved.append(first)
        elif error:
            self.lost.append(tr("Your last change to {0} is not saved: {1}").format(first.name, error))
        else:
            unmatched = answer.get("unmatched", [])
            self.lost += unmatched
            self.saved += -1 if first.undoes else len(sent) - len(unmatched)
            for step in sent:
                step.is_saved = True
        self.send()
