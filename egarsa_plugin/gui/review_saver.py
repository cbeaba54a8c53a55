"""Saving verdicts in the background, in the order in which they were given."""

from __future__ import annotations

import tempfile
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgis.PyQt.QtCore import QObject, pyqtSignal

from .tasks import Tasks


@dataclass(eq=False)
class Step:
    """A verdict on a frame, or other options of `egarsa review`."""

    frame_id: str = ""
    risk: str = ""
    options: tuple[str, ...] = ()


class ReviewSaver(QObject):
    changed = pyqtSignal()

    def __init__(self, tasks: Tasks, results: Path) -> None:
        super().__init__()
        self.tasks, self.results = tasks, results
        self.waiting: deque[Step] = deque()
        self.sent: list[Step] = []
        # A verdict counts as saved only once the engine has committed it.
        self.saved, self.error = 0, ""

    def unsaved(self) -> int:
        return len(self.waiting) + len(self.sent)

    def add(self, step: Step) -> None:
        self.waiting.append(step)
        self.send()

    def take_back(self, step: Step) -> None:
        if step in self.waiting:
            self.waiting.remove(step)
        else:
            self.add(Step(options=(step.frame_id, "--undo")))

    def send(self) -> None:
        """Verdicts that came while the engine was busy go together."""
        if self.sent or not self.waiting:
            return
        self.sent = [self.waiting.popleft()]
        while self.sent[0].risk and self.waiting and self.waiting[0].risk:
            self.sent.append(self.waiting.popleft())
        folder = tempfile.TemporaryDirectory(prefix="egarsa")
        sheet = Path(folder.name, "verdicts.csv")
        sheet.write_text("frame_id,verdict\n" + "".join(f"{s.frame_id},{s.risk}\n" for s in self.sent), "utf-8")

        def done(answer: Any, error: str) -> None:
            folder.cleanup()
            sent, self.sent = self.sent, []
            self.error = error or " ".join(answer.get("unmatched", ()))
            if error and sent[0].risk:
                # They are tried again with the next verdict.
                self.waiting.extendleft(reversed(sent))
            else:
                if not error:
                    self.saved += -1 if "--undo" in sent[0].options else answer.get("added", 0) + answer.get("known", 0)
                self.send()
            self.changed.emit()

        self.tasks.ask(["review", str(self.results), *(self.sent[0].options or [f"--from={sheet}"])], done)
