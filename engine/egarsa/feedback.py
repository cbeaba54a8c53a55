"""How long work reports to whoever started it, and learns that it should stop."""

import logging
import threading

from egarsa.errors import Cancelled

log = logging.getLogger("egarsa")


class Feedback:
    """Logs messages and drops progress. The command line has subclasses that show both."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()

    def progress(self, stage: str, done: int, total: int) -> None:
        pass

    def info(self, message: str) -> None:
        log.info(message)

    def warning(self, message: str) -> None:
        log.warning(message)

    def written(self) -> None:
        """The results file has changed."""

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled
