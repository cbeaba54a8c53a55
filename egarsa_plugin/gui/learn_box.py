"""Learning from the audit's own reviews: trying it, rating the audit again, and going back."""

from __future__ import annotations

import json
from typing import Any

from qgis.PyQt.QtWidgets import QCheckBox, QVBoxLayout, QWidget

from ..words import tr
from .progress import Progress
from .session import Session
from .widgets import Text, button, row


class LearnBox(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.outcome, self.progress = session, Text(), Progress()
        self.from_photos = QCheckBox(tr("From the photos too, which loads the model"))
        self.try_it = button(tr("Try"), self._learn)
        self.apply = button(tr("Rate again"), lambda: self._learn("--apply"))
        self.undo = button(tr("Undo"), lambda: self._learn("--undo"))
        self.buttons = row(self.try_it, self.apply, self.undo)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for part in (self.from_photos, self.buttons, self.progress, self.outcome):
            layout.addWidget(part)
        session.opened.connect(lambda: self.outcome.say(""))
        session.changed.connect(self._show_what_applies)

    def _local_model(self) -> list[str]:
        """The options that name the audit's model, if it ran on this machine."""
        run = self.session.results and self.session.results.last_run()
        if not run or run["precision"] == "served":
            return []
        settings = json.loads(run["settings"])
        return [f"--{name}={settings[name]}" for name in ("model", "device") if name in settings]

    def _show_what_applies(self) -> None:
        self.from_photos.setEnabled(bool(self._local_model()))
        self.undo.setEnabled(bool(self.session.results and self.session.results.settings()["head"]))

    def _learn(self, *options: str) -> None:
        def done(answer: Any, error: str) -> None:
            self.progress.end()
            self.buttons.setEnabled(True)
            self.outcome.say(error or answer["message" if options else "figures"])
            self.session.refresh()

        if not self.session.results:
            return
        model = self._local_model() if self.from_photos.isChecked() else []
        self.outcome.say("")
        if feedback := self.session.tasks.ask(["learn", str(self.session.results.path), *options, *model], done):
            self.buttons.setEnabled(False)
            self.progress.follow(feedback)
