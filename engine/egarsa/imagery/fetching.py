"""Running many requests at once, and knowing when to give up."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from egarsa.domain import Status
from egarsa.errors import Stopped
from egarsa.feedback import Feedback
from egarsa.imagery.source import NoFrame

WORKERS = 16
# So many failures in a row are a dead service, not bad luck.
MAX_FAILURES_IN_A_ROW = 24
PATIENCE_S = 0.05
NOT_REACHED = "The run stopped before this station."

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Gatherer:
    """After a refusal, a cancel or a run of failures, `stop` is set and nothing more is asked."""

    feedback: Feedback
    workers: int = WORKERS
    # Whether an image that is of no use counts as a failure, since it was paid for.
    is_billed: bool = False
    stop: Stopped | None = None
    failures: int = 0

    def stream(self, request: Callable[[T], R], items: Iterable[T]) -> Iterator[tuple[T, R | NoFrame] | None]:
        """Each item with its result or fault as it comes, and None now and then while none does.

        No more than `workers` are asked for ahead of the reader. An item that was never asked for is left out.
        """
        items, asked = iter(items), dict[Future[R | NoFrame], T]()
        # The first goes alone, so that a refused key is sent once.
        room = 1
        pool = ThreadPoolExecutor(self.workers)
        try:
            while True:
                if not self.stop:
                    asked |= {pool.submit(self._attempt, request, i): i for i in islice(items, room - len(asked))}
                if not asked:
                    return
                finished = wait(asked, PATIENCE_S, FIRST_COMPLETED).done
                if not finished:
                    yield None
                    continue
                future, room = next(future for future in asked if future in finished), self.workers
                yield asked.pop(future), future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def results(self, request: Callable[[T], R], items: list[T], stage: str) -> Iterator[tuple[T, R | NoFrame]]:
        """The same with progress, and for every item: one that was never asked for is pending."""
        left = dict(enumerate(items))
        for index, result in filter(None, self.stream(lambda index: request(items[index]), range(len(items)))):
            yield left.pop(index), result
            self.feedback.progress(stage, len(items) - len(left), len(items))
        for item in left.values():
            yield item, NoFrame(Status.PENDING, NOT_REACHED)

    def _attempt(self, request: Callable[[T], R], item: T) -> R | NoFrame:
        try:
            if not self.stop:
                self.feedback.stop_if_cancelled()
                result = request(item)
                self.failures = 0
                return result
        except NoFrame as fault:
            is_failure = fault.status is Status.FAILED or (self.is_billed and fault.status is Status.UNUSABLE)
            self.failures = self.failures + 1 if is_failure else 0
            if self.failures >= MAX_FAILURES_IN_A_ROW:
                self.stop = Stopped(f"{self.failures} requests failed in a row. The last: {fault}")
            return fault
        except Stopped as stop:
            self.stop = self.stop or stop
        return NoFrame(Status.PENDING, NOT_REACHED)
