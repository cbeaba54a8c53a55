"""Running the engine as a child process, and reading the JSON lines that it writes."""

from __future__ import annotations

import json
import os
import queue
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsProcessingException, QgsProcessingFeedback

PROTOCOL = 1
# The name of both the Processing setting and the environment variable.
PYTHON_SETTING = "EGARSA_PYTHON"
# How long a cancelled engine may take to close its file before it is killed.
GRACE_S = 30
SET_UP = (
    "Install the engine as the README says, then choose its Python under Settings > Options > Processing > "
    f"Providers > EG-ARSA, or set {PYTHON_SETTING}."
)


@dataclass
class Outcome:
    # The closing event, if the command ran to its end. It can still have an error, such as failed frames.
    done: dict[str, Any] | None = None
    error: str | None = None
    wrote_results: bool = False
    stage: str = ""


def engine_python() -> str:
    """Never `sys.executable`: on Windows and macOS that is QGIS itself."""
    python = os.environ.get(PYTHON_SETTING) or ProcessingConfig.getSetting(PYTHON_SETTING)
    if not python or not Path(python).is_file():
        raise QgsProcessingException(f"The EG-ARSA engine was not found. {SET_UP}")
    return python


def run_engine(
    python: str, arguments: list[str], environment: dict[str, str], feedback: QgsProcessingFeedback
) -> Outcome:
    outcome = Outcome()
    with tempfile.TemporaryFile() as stderr:
        try:
            process = subprocess.Popen(
                [python, "-I", "-X", "utf8", "-m", "egarsa", "--json-lines", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                env=environment,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise QgsProcessingException(f"{python} could not be started: {error.strerror}. {SET_UP}") from error
        started = False
        with process:
            for line in _lines(process, feedback):
                if not line.startswith(b'{"protocol"'):
                    continue
                event = json.loads(line)
                if event["protocol"] != PROTOCOL:
                    process.kill()
                    raise QgsProcessingException("The engine and the plugin are from different releases. " + SET_UP)
                started = True
                _report(event, outcome, feedback)
        if not (outcome.done or outcome.error or feedback.isCanceled()):
            stderr.seek(0)
            words = stderr.read().decode(errors="replace").strip()[-2000:]
            outcome.error = (
                f"The engine ended unexpectedly, with status {process.returncode}. {words}"
                if started
                else f"{python} did not start the engine. {SET_UP} {words}"
            )
    return outcome


def _lines(process: subprocess.Popen[bytes], feedback: QgsProcessingFeedback) -> Iterator[bytes]:
    """The engine's lines. A thread reads them, so that a cancel is seen while the engine is silent."""
    stdin, stdout = process.stdin, process.stdout
    assert stdin and stdout
    lines: queue.Queue[bytes] = queue.Queue()

    def read() -> None:
        for line in stdout:
            lines.put(line)
        lines.put(b"")

    threading.Thread(target=read, daemon=True).start()
    deadline = float("inf")
    while True:
        if feedback.isCanceled() and not stdin.closed:
            stdin.close()
            deadline = time.monotonic() + GRACE_S
        if time.monotonic() > deadline:
            process.kill()
        try:
            line = lines.get(timeout=0.2)
        except queue.Empty:
            continue
        if not line:
            return
        yield line


def _report(event: dict[str, Any], outcome: Outcome, feedback: QgsProcessingFeedback) -> None:
    kind = event["event"]
    if kind == "progress":
        # Each text also goes into the log, so it is set once a stage.
        if event["stage"] != outcome.stage:
            outcome.stage = event["stage"]
            feedback.setProgressText(f"{outcome.stage}: {event['total']} in all")
        feedback.setProgress(100 * event["done"] / max(1, event["total"]))
    elif kind == "warning":
        feedback.pushWarning(event["message"])
    elif kind == "error":
        outcome.error = event["message"]
    elif kind == "written":
        outcome.wrote_results = True
    elif kind in ("info", "done"):
        feedback.pushInfo(event["message"])
        if kind == "done":
            outcome.done = event
