"""Running the engine as a child process, and reading the JSON lines that it writes."""

from __future__ import annotations

import json
import queue
import subprocess  # nosec B404 - the engine is a separate process by design
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from qgis.core import QgsFeedback, QgsProcessingException, QgsProcessingFeedback

from .environment import engine_environment
from .installer.home import engine_python, plugin_version
from .options import with_labels
from .words import tr

# How long a cancelled engine may take to close its file before it is killed.
GRACE_S = 30

Event = dict[str, Any]


@dataclass
class Outcome:
    # The closing event, if the command ran to its end. It can still have an error, such as failed frames.
    done: Event | None = None
    error: str | None = None
    wrote_results: bool = False
    stage: str = ""


class Engine:
    """Made on the main thread, where the settings are. It then runs on any."""

    def __init__(self, python: str | None = None) -> None:
        self.python = python or engine_python() or ""
        if not self.python:
            raise QgsProcessingException(tr("The EG-ARSA engine was not found.") + _set_up())
        self.environment = engine_environment()

    def require(self, arguments: list[str], feedback: QgsProcessingFeedback) -> Event:
        outcome = self.run(arguments, feedback)
        if outcome.done is None or outcome.error:
            raise QgsProcessingException(outcome.error or tr("Cancelled."))
        return outcome.done

    def run(self, arguments: list[str], feedback: QgsProcessingFeedback) -> Outcome:
        outcome, started = Outcome(), False
        command = [self.python, "-I", "-X", "utf8", "-m", "egarsa", "--json-lines", *arguments]
        with tempfile.TemporaryFile() as stderr:
            with start(command, self.environment, stderr) as process:
                for line in lines(process, feedback, GRACE_S):
                    if not line.startswith(b'{"protocol"'):
                        continue
                    event, started = json.loads(line), True
                    if event["event"] == "started" and event["engine"] != plugin_version():
                        process.kill()
                        mismatch = tr("The engine is version {0}, and the plugin {1}.")
                        raise QgsProcessingException(mismatch.format(event["engine"], plugin_version()) + _set_up())
                    _report(event, outcome, feedback)
            if not (outcome.done or outcome.error or feedback.isCanceled()):
                stderr.seek(0)
                words = stderr.read().decode(errors="replace").strip()[-2000:]
                outcome.error = (
                    tr("The engine ended unexpectedly, with status {0}.").format(process.returncode)
                    if started
                    else tr("{0} did not start the engine.").format(self.python) + _set_up()
                ) + f" {words}"
        return outcome


def start(command: list[str], environment: dict[str, str], stderr: IO[bytes] | int) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(  # nosec B603 - a list of arguments, with no shell
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=environment,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise QgsProcessingException(tr("{0} could not be started: {1}.").format(command[0], error.strerror)) from error


def lines(process: subprocess.Popen[bytes], feedback: QgsFeedback, grace_s: float) -> Iterator[bytes]:
    """A process's lines. A thread reads them, so that a cancel is seen while the process is silent."""
    waiting: queue.Queue[bytes] = queue.Queue()

    def read() -> None:
        for line in process.stdout or ():
            waiting.put(line)
        waiting.put(b"")

    threading.Thread(target=read, daemon=True).start()
    deadline = float("inf")
    while True:
        if feedback.isCanceled() and process.stdin and not process.stdin.closed:
            process.stdin.close()
            deadline = time.monotonic() + grace_s
        if time.monotonic() >= deadline:
            process.kill()
        try:
            line = waiting.get(timeout=0.2)
        except queue.Empty:
            continue
        if not line:
            return
        yield line


def _set_up() -> str:
    return " " + tr("Set it up under Vector > EG-ARSA, on the Engine tab.")


def _report(event: Event, outcome: Outcome, feedback: QgsProcessingFeedback) -> None:
    kind = event["event"]
    if event.get("code") == "missing_extra":
        event["message"] = tr("This engine was set up without the model's libraries.") + _set_up()
    # The dock's feedback follows a run more closely than Processing's can.
    if hasattr(feedback, "heard"):
        if event.get("options"):
            event["message"] = with_labels(event["message"], event["options"])
        feedback.heard.emit(event)
    if kind == "progress":
        # Each text also goes into the log, so it is set once a stage.
        if event["stage"] != outcome.stage:
            outcome.stage = event["stage"]
            feedback.setProgressText(tr("{0}: {1:,} in all").format(outcome.stage, event["total"]))
        feedback.setProgress(100 * event["done"] / max(1, event["total"]))
    elif kind == "warning":
        feedback.pushWarning(event["message"])
    elif kind == "error":
        outcome.error = event["message"]
    elif kind == "written":
        outcome.wrote_results = True
    elif kind in ("info", "done"):
        if event["message"]:
            feedback.pushInfo(event["message"])
        if kind == "done":
            outcome.done = event
