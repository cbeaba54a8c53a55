"""Asking an imagery service: within its rate limit, and again after a fault that may pass."""

import io
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import requests
from PIL import Image

from egarsa.domain import Status
from egarsa.errors import Stopped
from egarsa.feedback import Feedback
from egarsa.imagery.quality import reading_an_image
from egarsa.imagery.source import Budget, NoFrame
from egarsa.io import http
from egarsa.io.retry import LONGEST_WAIT_S, TransientError, backoff, with_retries

TIMEOUT_S = 30
CONNECTIONS = 32
# If one request in five fails, one in ten million fails so often.
TRIES = 10
# What a time-out uses of them.
TIMEOUT_TRIES = 3
# So many refusals in a row, over all requests, are a spent quota and not a busy moment.
THROTTLED_IN_A_ROW = 12
# With these, the service says that it gave nothing. After a gateway's 502 or 504, it may have.
NOT_SERVED = (408, 429, 500, 503)

T = TypeVar("T")


class Throttled(TransientError):
    """The service asks for fewer requests."""


class Service:
    def __init__(self, name: str, per_second: float, feedback: Feedback, waits_out_limits: bool = False) -> None:
        """With `waits_out_limits`, throttling is taken for a limit by the minute, and gets a minute to pass."""
        self.name, self.per_second, self.feedback = name, per_second, feedback
        self.waits_out_limits = waits_out_limits
        self.session = http.Session(CONNECTIONS)
        self.lock = threading.Lock()
        self.next_turn = 0.0
        self.throttled = 0

    def ask(
        self,
        url: str,
        read: Callable[[requests.Response], T],
        method: str = "GET",
        budget: Budget | None = None,
        **request: Any,
    ) -> T:
        """`read` returns the reply's meaning, or raises TransientError, NoFrame or Stopped.

        A request that is repeated spends of the `budget`, unless the service itself refused the one before.
        """
        throttlings, may_be_billed = 0, False
        quota_spent = Stopped(f"The {self.name} quota is spent. Raise it, or run the same command later.")

        def attempt() -> T:
            nonlocal throttlings, may_be_billed
            self.feedback.cancelled.wait(self._take_turn())
            self.feedback.stop_if_cancelled()
            if may_be_billed and budget and not budget.spend(1):
                raise NoFrame(
                    Status.FAILED, f"{self.name}'s image did not arrive whole, and the budget has no room for another."
                )
            may_be_billed = True
            try:
                reply = self.session.request(method, url, timeout=TIMEOUT_S, **request)
                may_be_billed = reply.status_code not in NOT_SERVED
                result = read(reply)
            except requests.RequestException as error:
                tries = TRIES if http.is_lasting(error) else TIMEOUT_TRIES if http.timed_out(error) else 1
                raise TransientError(http.describe(error), tries=tries) from None
            except TransientError as fault:
                fault.wait_s = http.retry_after(reply)
                if isinstance(fault, Throttled):
                    throttlings, self.throttled = throttlings + 1, self.throttled + 1
                    persistent = throttlings >= 4 and self.throttled >= THROTTLED_IN_A_ROW
                    if fault.wait_s > LONGEST_WAIT_S or (persistent and not self.waits_out_limits):
                        raise quota_spent from None
                    if self.waits_out_limits and not fault.wait_s:
                        fault.wait_s = 3 * backoff(throttlings)
                raise
            self.throttled = 0
            return result

        try:
            return with_retries(attempt, TRIES, self.feedback)
        except Throttled:
            raise quota_spent from None
        except TransientError as fault:
            raise NoFrame(Status.FAILED, f"{self.name} did not answer: {fault}.") from None

    def image(self, url: str, check: Callable[[requests.Response], None], budget: Budget | None = None) -> bytes:
        """An image that decodes. `check` sees each reply first."""
        previous = None

        def read(reply: requests.Response) -> bytes:
            nonlocal previous
            check(reply)
            raise_if_transient(reply)
            if reply.status_code in (404, 410):
                raise NoFrame(Status.NO_IMAGERY, f"{self.name} no longer has this image.")
            if reply.status_code != 200:
                raise NoFrame(Status.FAILED, f"{self.name} rejected the request ({http.excerpt(reply)}).")
            try:
                with reading_an_image(), Image.open(io.BytesIO(reply.content)) as image:
                    image.draft("RGB", (64, 64))
                    image.load()
            except NoFrame:
                # The same damage twice lies in the image. A web page is some gateway's, and says nothing of it.
                if reply.content == previous and reply.content.startswith((b"\xff\xd8", b"\x89PNG")):
                    raise
                previous = reply.content
                raise TransientError("its reply is not an image") from None
            return reply.content

        return self.ask(url, read, budget=budget)

    def _take_turn(self) -> float:
        with self.lock:
            now = time.monotonic()
            turn = max(now, self.next_turn)
            self.next_turn = turn + 1 / self.per_second
        return turn - now


def raise_if_transient(reply: requests.Response) -> None:
    if reply.status_code == 429:
        raise Throttled
    if reply.status_code >= 500 or reply.status_code == 408:
        raise TransientError(http.excerpt(reply))
