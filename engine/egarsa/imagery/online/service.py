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
from egarsa.imagery.source import NoFrame
from egarsa.io import http

TIMEOUT_S = 30
CONNECTIONS = 32
# If one request in five fails, one in ten million fails so often.
TRIES = 10
# What a time-out uses of them.
TIMEOUT_TRIES = 3
# So many refusals in a row, over all requests, are a spent quota and not a busy moment.
THROTTLED_IN_A_ROW = 12

T = TypeVar("T")


class Passing(Exception):
    """A fault after which the same request may succeed."""


class Throttled(Passing):
    pass


class Service:
    def __init__(self, name: str, per_second: float, feedback: Feedback, waits_out_limits: bool = False) -> None:
        """With `waits_out_limits`, throttling is taken for a limit by the minute, and gets a minute to pass."""
        self.name, self.per_second, self.feedback = name, per_second, feedback
        self.waits_out_limits = waits_out_limits
        self.session = http.Session(CONNECTIONS)
        self.lock = threading.Lock()
        self.next_turn = 0.0
        self.throttled = 0

    def ask(self, url: str, read: Callable[[requests.Response], T], method: str = "GET", **request: Any) -> T:
        """`read` gives the reply's meaning, or raises Passing, NoFrame or Stopped."""
        failures = 0
        while True:
            self._wait(self._take_turn())
            asked_s = 0.0
            try:
                reply = self.session.request(method, url, timeout=TIMEOUT_S, **request)
                asked_s = http.retry_after(reply)
                result = read(reply)
                self.throttled = 0
                return result
            except Throttled:
                failures, self.throttled = failures + 1, self.throttled + 1
                spent = failures >= 4 and self.throttled >= THROTTLED_IN_A_ROW and not self.waits_out_limits
                if spent or failures >= TRIES or asked_s > http.LONGEST_WAIT_S:
                    raise Stopped(f"The {self.name} quota is spent. Raise it, or run the same command later.") from None
                asked_s = asked_s or 3 * self.waits_out_limits * http.backoff(failures)
            except Passing as passing:
                failures, fault = failures + 1, str(passing)
            except requests.RequestException as error:
                failures += TRIES if http.is_lasting(error) else TIMEOUT_TRIES if http.timed_out(error) else 1
                fault = http.describe(error)
            if failures >= TRIES:
                raise NoFrame(Status.FAILED, f"{self.name} did not answer: {fault}.")
            self._wait(http.backoff(failures, asked_s))

    def image(self, url: str, check: Callable[[requests.Response], None]) -> bytes:
        """An image that decodes. `check` sees each reply first."""
        previous = None

        def read(reply: requests.Response) -> bytes:
            nonlocal previous
            check(reply)
            raise_if_passing(reply)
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
                raise Passing("its reply is not an image") from None
            return reply.content

        return self.ask(url, read)

    def _take_turn(self) -> float:
        with self.lock:
            now = time.monotonic()
            turn = max(now, self.next_turn)
            self.next_turn = turn + 1 / self.per_second
        return turn - now

    def _wait(self, seconds: float) -> None:
        self.feedback.cancelled.wait(seconds)
        self.feedback.stop_if_cancelled()


def raise_if_passing(reply: requests.Response) -> None:
    if reply.status_code == 429:
        raise Throttled
    if reply.status_code >= 500 or reply.status_code == 408:
        raise Passing(http.excerpt(reply))
