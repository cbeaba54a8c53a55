"""Running many requests at once, and knowing when to give up."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from egarsa.errors import Stopped
from egarsa.feedback import Feedback
from egarsa.imagery.source import NoFrame
from egarsa.survey import Status

WORKERS = 8
# So many failures in a row are a dead service, not bad luck.
MAX_FAILURES_IN_A_ROW = 24

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Gatherer:
    """After a refusal, a cancel or a run of failures, `stop` is set and nothing more is asked."""

    feedback: Feedback
    stop: Stopped | None = None
    failures: int = 0

    def map(self, request: Callable[[T], R], items: Iterable[T]) -> Iterator[R | NoFrame]:
        """Each item's result or fault, in order. An item that was never asked for is pending."""

        def attempt(item: T) -> R | NoFrame:
            try:
                if not self.stop:
                    self.feedback.stop_if_cancelled()
                    result = request(item)
                    self.failures = 0
                    return result
            except NoFrame as fault:
                self.failures = self.failures + 1 if fault.status is Status.FAILED else 0
                if self.failures >= MAX_FAILURES_IN_A_ROW:
                    self.stop = Stopped(f"{self.failures} requests failed in a row. The last: {fault}")
                return fault
            except Stopped as stop:
                self.stop = self.stop or stop
            return NoFrame(Status.PENDING, "The run stopped before this station.")

        with ThreadPoolExecutor(WORKERS) as pool:
            yield from pool.map(attempt, items)
