"""The Engine tab: setting the engine up, what it finds on this computer, and the sample."""

from __future__ import annotations

import os
import platform
from typing import Any, Callable

from qgis.core import QgsProcessingException
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QRadioButton, QWidget

from ..installer.home import (
    PYTHON_SETTING,
    choose_python,
    chosen_python,
    engine_python,
    home,
    installed,
    plugin_version,
)
from ..installer.install import NEEDED_GB, Install
from ..words import tr
from .progress import Progress
from .session import Session
from .widgets import Text, button, column, file_field, fill_page, row


class EnginePage(QWidget):
    # With whether this engine can run a model.
    sample_wanted = pyqtSignal(bool)
    district_wanted = pyqtSignal()

    def __init__(self, session: Session, keys: Callable[[], dict[str, str]]) -> None:
        super().__init__()
        self.session, self.keys = session, keys
        self.has_model: bool | None = None
        self.state, self.findings, self.progress = Text(bold=True), Text(), Progress()
        self.with_model = QRadioButton(tr("With the model"))
        # A Mac has no NVIDIA card. It audits through a server, such as llama.cpp.
        self.with_model.setEnabled(platform.system() != "Darwin")
        self.maps_only = QRadioButton(tr("Maps and export only"))
        self.existing = QRadioButton(tr("An existing Python, for offline sites"))
        self.python = file_field()
        self.python.setFilePath(chosen_python())
        self.python.setVisible(False)
        self.existing.toggled.connect(self.python.setVisible)
        receipt = installed()
        if chosen_python():
            self.existing.setChecked(True)
        else:
            wants_model = receipt["with_model"] if receipt else True
            (self.with_model if wants_model and self.with_model.isEnabled() else self.maps_only).setChecked(True)
        self.set_up = button(tr("Set up"), self._set_up)
        self.choices = column(
            self.with_model,
            _indented(
                tr(
                    "About {0:g} GB. Audits on this computer's NVIDIA GPU. The first audit downloads the model, "
                    "another 17.5 GB, and keeps a copy of 7.2 GB."
                ).format(NEEDED_GB[True])
            ),
            self.maps_only,
            _indented(
                tr("About {0:g} GB. Plans, reviews, exports and reports, and audits through a model server.").format(
                    NEEDED_GB[False]
                )
            ),
            self.existing,
            self.python,
            row(self.set_up, None),
        )
        self.check, self.clear = (
            button(tr("Check again"), self.examine),
            button(tr("Clear image cache"), self._clear_cache),
        )
        self.sample = button(tr("Try the sample"), self._try_sample)
        self.district = button(tr("See a simulated district"), self.district_wanted.emit)
        self.area = fill_page(
            self,
            [self.state, self.choices, self.findings],
            [self.progress, row(self.check, self.clear), row(self.sample, self.district)],
        )
        self._show_state()

    def is_ready(self) -> bool:
        receipt = installed()
        return bool(engine_python() and (chosen_python() or (receipt and receipt["version"] == plugin_version())))

    def examine(self, then: Callable[[], None] | None = None) -> None:
        def show(done: Any, error: str) -> None:
            self.has_model = bool(done and done["has_model"])
            self.findings.say("\n".join(filter(None, [*(feedback.notes if feedback else []), error])))
            self.progress.end()
            self._show_state()
            if then:
                then()

        feedback = None
        try:
            feedback = self.session.tasks.ask(["doctor"], show, keys={} if then else self.keys())
        except QgsProcessingException as error:
            show(None, str(error))
        if feedback:
            self.findings.say(tr("Looking at this computer…"))
            self.progress.follow(feedback)
            self._show_state()

    def _show_state(self) -> None:
        receipt, ready, busy = installed(), self.is_ready(), self.progress.feedback is not None
        if ready and chosen_python():
            # Its version is known only once it has run.
            self.state.say(tr("The engine is the one in {0}.").format(chosen_python()))
        elif ready:
            self.state.say(tr("The engine is set up."))
        elif receipt and not chosen_python():
            self.state.say(
                tr("The engine is version {0}, and the plugin {1}. Set it up again.").format(
                    receipt["version"], plugin_version()
                )
            )
        else:
            self.state.say(
                tr(
                    "EG-ARSA works through an engine that is kept apart from QGIS. Set it up once; it goes into {0}."
                ).format(home())
            )
        self.set_up.setText(tr("Set up again") if ready else tr("Set up"))
        self.choices.setEnabled(not busy)
        self.sample.setEnabled(not busy)
        for action in (self.check, self.clear):
            action.setVisible(ready and not busy)

    def _set_up(self) -> None:
        self.findings.say("")
        if os.environ.get(PYTHON_SETTING):
            self.findings.say(
                tr("The variable {0} chooses the engine. Unset it to choose another here.").format(PYTHON_SETTING)
            )
            return
        if self.existing.isChecked():
            python = self.python.filePath()
            if not python:
                self.findings.say(tr("Choose the Python that has the engine installed."))
                return
            self.session.tasks.ask(["cache"], lambda _, error: self._finish(error, python), python)
            return
        try:
            install = Install(self.with_model.isChecked())
        except QgsProcessingException as error:
            self.findings.say(str(error))
            return
        self.progress.follow(
            self.session.tasks.work(
                tr("Setting up the EG-ARSA engine"), install.run, lambda _, error: self._finish(error, "")
            )
        )
        self._show_state()

    def _finish(self, error: str, python: str) -> None:
        self.progress.end()
        self.findings.say(error)
        if not error:
            choose_python(python)
            self.examine(then=lambda: None)
        self._show_state()

    def _clear_cache(self) -> None:
        self.session.tasks.ask(["cache", "--clear"], lambda done, error: self.findings.say(error or done["message"]))

    def _try_sample(self) -> None:
        if self.is_ready() and self.has_model is None:
            self.examine(then=self._try_sample)
        else:
            self.sample_wanted.emit(self.is_ready() and bool(self.has_model))


def _indented(text: str) -> Text:
    label = Text(text)
    label.setContentsMargins(22, 0, 0, 4)
    return label
