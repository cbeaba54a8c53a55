"""Work in the background. Every task is known here, so that none outlives the plugin."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable

from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProject,
    QgsTask,
)
from qgis.PyQt.QtCore import QTimer, pyqtSignal

from ..engine import Engine
from ..layers import require_saved
from ..words import tr

# Gets the result, or None, and the error, or nothing.
Then = Callable[[Any, str], None]
# These number the sites of the file that they are given afresh.
RANKING_COMMANDS = ("review", "rank", "learn")


class Feedback(QgsProcessingFeedback):
    """Its signals carry a task's news to the main thread."""

    heard = pyqtSignal(dict)
    doing = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__(False)
        self.errors: list[str] = []
        self.notes: list[str] = []

    def reportError(self, error: str, fatalError: bool = False) -> None:
        self.errors.append(error.strip())

    def pushInfo(self, info: str) -> None:
        self.notes.append(info)

    def setProgressText(self, text: str) -> None:
        self.doing.emit(text)


class _Work(QgsTask):
    def __init__(self, title: str, work: Callable[[Feedback], Any], feedback: Feedback, hidden: bool) -> None:
        flags = QgsTask.Flag.CanCancel | QgsTask.Flag.CancelWithoutPrompt
        super().__init__(title, flags | QgsTask.Flag.Hidden | QgsTask.Flag.Silent if hidden else flags)
        self.work, self.feedback, self.result = work, feedback, None
        feedback.progressChanged.connect(self.setProgress)

    def run(self) -> bool:
        try:
            self.result = self.work(self.feedback)
        except (QgsProcessingException, OSError) as error:
            self.feedback.reportError(str(error))
        return not self.feedback.errors

    def cancel(self) -> None:
        self.feedback.cancel()
        super().cancel()


class Tasks:
    def __init__(self) -> None:
        # With all that each needs kept alive.
        self.running: dict[Feedback, tuple[QgsTask, object]] = {}

    def work(self, title: str, work: Callable[[Feedback], Any], then: Then, hidden: bool = False) -> Feedback:
        feedback = Feedback()
        task = _Work(title, work, feedback, hidden)
        for ended in (task.taskCompleted, task.taskTerminated):
            ended.connect(lambda: self._end(feedback, task.result, then))
        return self._start(task, feedback, None)

    def ask(
        self, arguments: list[str], then: Then, python: str | None = None, keys: dict[str, str] | None = None
    ) -> Feedback | None:
        """A short command of the engine's."""
        try:
            engine = Engine(python)
            if arguments[0] in RANKING_COMMANDS:
                require_saved(Path(arguments[1]), QgsProject.instance())
        except QgsProcessingException as error:
            then(None, str(error))
            return None
        engine.environment.update(keys or {})
        return self.work("EG-ARSA", lambda feedback: engine.require(arguments, feedback), then, hidden=True)

    def algorithm(self, name: str, parameters: dict[str, Any], then: Then) -> Feedback:
        context, feedback = QgsProcessingContext(), Feedback()
        context.setProject(QgsProject.instance())
        # The dock tells how it ended. QGIS would call a cancel a failure.
        flags = QgsTask.Flag.CanCancel | QgsTask.Flag.Silent
        task = QgsProcessingAlgRunnerTask(
            QgsApplication.processingRegistry().algorithmById(f"egarsa:{name}"), parameters, context, feedback, flags
        )
        if task.isCanceled():
            # It could not be prepared, and so will never report.
            QTimer.singleShot(0, lambda: then(None, " ".join(feedback.errors)))
            return feedback
        task.executed.connect(lambda succeeded, results: self._end(feedback, results if succeeded else None, then))
        return self._start(task, feedback, context)

    def stop_all(self) -> None:
        running, self.running = self.running, {}
        for feedback in running:
            feedback.cancel()
        for task, _ in running.values():
            task.cancel()
            if task.status() == QgsTask.TaskStatus.Running:
                task.waitForFinished()
        # QGIS may still deliver their last signals.
        _stopped.append(running)

    def _start(self, task: QgsTask, feedback: Feedback, context: object) -> Feedback:
        self.running[feedback] = task, context
        QgsApplication.taskManager().addTask(task)
        return feedback

    def _end(self, feedback: Feedback, result: Any, then: Then) -> None:
        if self.running.pop(feedback, None):
            then(result, " ".join(feedback.errors) or (tr("Cancelled.") if feedback.isCanceled() else ""))


_stopped: list[object] = []
