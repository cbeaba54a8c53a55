"""The one policy for trying a request again: imagery services, model servers and the model hub all use it."""

import random
from collections.abc import Callable
from typing import TypeVar, cast

import tenacity

from egarsa.feedback import Feedback

# The first wait before a retry, and the longest.
BACKOFF_S, LONGEST_BACKOFF_S = 0.1, 5
# A service that has spent its daily quota may ask for hours.
LONGEST_WAIT_S = 60

T = TypeVar("T")


class TransientError(Exception):
    """A fault after which the same request may succeed."""

    def __init__(self, fault: str = "", wait_s: float = 0, tries: float = 1, status: int | None = None) -> None:
        """`wait_s` is the wait that the server asks for. `tries` is how many of the allowed tries this uses up."""
        super().__init__(fault)
        self.wait_s, self.tries, self.status = wait_s, tries, status


def with_retries(request: Callable[[], T], tries: float, feedback: Feedback) -> T:
    """Calls `request` until it raises no TransientError, or raises the last one. A cancel ends any wait."""
    used = 0.0

    def count(state: tenacity.RetryCallState) -> None:
        nonlocal used
        used += _fault(state).tries

    def sleep(seconds: float) -> None:
        feedback.cancelled.wait(seconds)
        feedback.stop_if_cancelled()

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        after=count,
        stop=lambda _: used >= tries,
        wait=lambda state: max(backoff(used), min(_fault(state).wait_s, LONGEST_WAIT_S)),
        sleep=sleep,
        reraise=True,
    )(request)


def backoff(failures: float) -> float:
    """Returns the seconds to wait. They vary, so that requests that failed together do not return together."""
    return min(BACKOFF_S * 2 ** (failures - 1), LONGEST_BACKOFF_S) * random.uniform(0.75, 1.25)  # nosec B311


def _fault(state: tenacity.RetryCallState) -> TransientError:
    return cast(TransientError, state.outcome and state.outcome.exception())
