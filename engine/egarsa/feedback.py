"""How long work reports to whoever started it, and learns that it should stop."""

import logging
import threading

from egarsa.errors import Cancelled

log = logging.getLogger("egarsa")


class Message(str):
    """A text with a code, by which a program can know it without reading English."""

    code: str

    def __new__(cls, code: str, text: str) -> "Message":
        message = super().__new__(cls, text)
        message.code = code
        return message


def first_few(names: list[str]) -> str:
    """Names as many things as one message can hold, and counts the rest."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


class Feedback:
    """Logs messages and drops progress. Pass a subclass to show either, and set `cancelled` to stop the work."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()

    def progress(self, stage: str, done: int, total: int) -> None:
        """Reports that `done` of the `total` steps of a stage are complete."""

    def info(self, message: str) -> None:
        log.info(message)

    def warning(self, message: str) -> None:
        log.warning(message)

    def written(self) -> None:
        """The results file has changed."""

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled
