"""What a command shows: on a terminal, or as JSON lines for the QGIS plugin."""

import json
import os
import re
import signal
import sys
import threading
import time
from abc import ABC, abstractmethod
from traceback import format_exception
from types import TracebackType
from typing import TYPE_CHECKING, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table as RichTable
from typer import Exit

from egarsa import __version__
from egarsa.errors import EgarsaError
from egarsa.feedback import Feedback
from egarsa.io import http
from egarsa.io.last_error import keep_error

if TYPE_CHECKING:
    from egarsa.io.html_report import Table

PROTOCOL = 1
# A cancelled engine that has not ended by then ends itself, so that none outlives QGIS. Its file survives that.
GRACE_S = 20


class Output(Feedback, ABC):
    """Around a command, it turns a fault into a sentence and an exit status."""

    # The least time between two reports of one stage's progress.
    interval_s = 0.2

    def __init__(self) -> None:
        super().__init__()
        self.stage, self.shown, self.shown_at = "", 0, 0.0

    @abstractmethod
    def message(self, kind: str, text: str, code: str | None) -> None: ...

    @abstractmethod
    def show_progress(self, stage: str, done: int, total: int) -> None: ...

    def done(self, text: str, **facts: object) -> None:
        print(text)

    def say(self, text: str) -> None:
        """A line of a command's result."""
        print(text)

    def info(self, message: str) -> None:
        self.message("info", http.redact(message), getattr(message, "code", None))

    def warning(self, message: str) -> None:
        self.message("warning", http.redact(message), getattr(message, "code", None))

    def progress(self, stage: str, done: int, total: int) -> None:
        due = stage != self.stage or done == total or time.monotonic() - self.shown_at > self.interval_s
        if due and (stage, done) != (self.stage, self.shown):
            self.show_progress(stage, done, total)
            self.stage, self.shown, self.shown_at = stage, done, time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, Exception) and not isinstance(error, Exit):
            keep_error(str(error) if isinstance(error, EgarsaError) else "".join(format_exception(error)))
        # An OSError is the machine's doing: a full disk, or a file that may not be read.
        if isinstance(error, EgarsaError | OSError):
            self.message("error", http.redact(str(error)), getattr(error, "code", "system"))
            sys.exit(error.exit_status if isinstance(error, EgarsaError) else 1)


class Terminal(Output):
    def __init__(self) -> None:
        super().__init__()
        self.console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self.bar: Progress | None = None
        if not self.console.is_terminal:
            self.interval_s = 30
        signal.signal(signal.SIGINT, self._interrupt)

    def _interrupt(self, *_: object) -> None:
        self.cancelled.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        self.info("Stopping. Press Ctrl+C again to stop at once.")

    def message(self, kind: str, text: str, code: str | None) -> None:
        if kind == "error":
            self._end_bar()
        self.console.print(
            f"Error: {text}" if kind == "error" else text,
            style={"warning": "yellow", "error": "red"}.get(kind),
        )

    def show_progress(self, stage: str, done: int, total: int) -> None:
        if not self.console.is_terminal:
            self.console.print(f"{stage}: {done} of {total}")
            return
        if stage != self.stage or not self.bar:
            self._end_bar()
            columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
            self.bar = Progress(
                *columns,
                TimeRemainingColumn(),
                console=self.console,
                transient=True,
                speed_estimate_period=900,
            )
            self.bar.add_task(stage, total=total, completed=done)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], completed=done)
        if done == total:
            self._end_bar()

    def _end_bar(self) -> None:
        if self.bar:
            self.bar.stop()
            self.bar = None


class JsonLines(Output):
    """One JSON object a line on stdout. Closing stdin cancels, which also happens if the parent dies."""

    def __init__(self) -> None:
        super().__init__()
        # Both pipes move to private descriptors. A library that prints cannot then garble a line, and on
        # Windows a DLL that probes stdin as it loads does not wait on the blocked read.
        self.stream = os.fdopen(os.dup(1), "wb", buffering=0)
        os.dup2(2, 1)
        pipe = os.dup(0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        threading.Thread(target=self._cancel_on_close, args=(pipe,), daemon=True).start()
        self._send("started", engine=__version__)

    def _cancel_on_close(self, pipe: int) -> None:
        while os.read(pipe, 1024):
            pass
        self.cancelled.set()
        time.sleep(GRACE_S)
        os._exit(1)

    def _send(self, event: str, **facts: object) -> None:
        try:
            self.stream.write(json.dumps({"protocol": PROTOCOL, "event": event, **facts}).encode() + b"\n")
        except OSError:
            self.cancelled.set()

    def message(self, kind: str, text: str, code: str | None) -> None:
        # With the options that the text names, a window can show its own labels in their place.
        self._send(kind, message=text, code=code, options=re.findall(r"(?<![\w-])--[a-z][a-z-]+", text))

    def show_progress(self, stage: str, done: int, total: int) -> None:
        self._send("progress", stage=stage, done=done, total=total)

    def say(self, text: str) -> None:
        self.info(text)

    def written(self) -> None:
        self._send("written")

    def done(self, text: str, **facts: object) -> None:
        self._send("done", message=text, **facts)


def print_tables(tables: "list[Table]") -> None:
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160)
    for table in tables:
        shown = RichTable(*table.header, box=None, pad_edge=False)
        for row in table.rows:
            shown.add_row(*row)
        console.print(table.title, style="bold underline")
        if table.note:
            console.print(table.note)
        console.print(shown, "")
