"""An OpenAI-compatible server, kept as busy as it can bear. Audits and the teacher both come through here."""

import base64
import math
import queue
import re
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from PIL import Image

from egarsa.audit.answer import Answer
from egarsa.audit.schema import Form
from egarsa.audit.vocabulary import PerLevel
from egarsa.errors import Cancelled, InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.io import http
from egarsa.io.images import as_jpeg
from egarsa.io.retry import TransientError, with_retries

# The seconds allowed to connect, and for a reply.
TIMEOUT_S = (10, 600)
TRIES = 8
# Requests in flight at the start, and at the most unless the user says.
FIRST_IN_FLIGHT, MOST_IN_FLIGHT = 8, 128
# A reply that takes this long stood in a queue, as at a server that answers one at a time.
SLOW_S = 120
# How long a cancel waits for answers that are on their way.
DRAIN_S = 5
# While no reply comes, the user is told so at this interval.
SILENCE_S = 60
LOGPROBS = {"logprobs": True, "top_logprobs": 20}
# Ollama takes the first, and vLLM and llama.cpp the second.
NO_THINKING = {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": False}}
EXTRA_WORDS = {
    "logprobs": "logprobs",
    "top_logprobs": "logprobs",
    "reasoning_effort": "reasoning|think|budget",
    "chat_template_kwargs": "chat_template_kwargs",
}
# A shorter one is a local server's dummy, such as "local", and may be an ordinary word of an answer.
SHORTEST_KEY = 12

K = TypeVar("K")
Request = dict[str, Any]


@dataclass(frozen=True)
class Completion:
    text: str = ""
    # Why there is none.
    fault: str | None = None
    logprobs: list[dict[str, Any]] = field(default_factory=list)
    # The name that the reply gives. A service may send a retired name's requests to another model.
    model: str | None = None
    # Whether the server stopped it at the limit of tokens.
    cut_off: bool = False

    def answer(self, form: Form, risk_logits: PerLevel | None = None) -> Answer:
        if self.fault:
            return Answer(fault=self.fault)
        answer = Answer.read(self.text, form, risk_logits)
        if answer.fault and self.cut_off:
            cause = "cut off" if "{" in self.text.rpartition("</think>")[2] else "cut off while the model was thinking"
            return Answer(self.text, fault=f"The answer reached its limit of tokens, and was {cause}.")
        return answer


def chat_request(parts: Sequence[str | Image.Image], schema: Request | None, size: int, max_tokens: int) -> Request:
    def content(part: str | Image.Image) -> Request:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        url = f"data:image/jpeg;base64,{base64.b64encode(as_jpeg(part, size, 95)).decode()}"
        return {"type": "image_url", "image_url": {"url": url}}

    request: Request = {"messages": [{"role": "user", "content": list(map(content, parts))}]}
    if schema:
        request["response_format"] = {"type": "json_schema", "json_schema": {"name": "audit", "schema": schema}}
    return request | {"temperature": 0, "max_tokens": max_tokens}


class Window:
    """How many requests to have in flight. As in TCP, it grows while the server copes, and shrinks when it does not."""

    def __init__(self, most: int) -> None:
        self.most, self.size = most, float(min(most, FIRST_IN_FLIGHT))
        self.shrunk_at: float | None = None

    def grow(self) -> None:
        self.size = min(self.most, self.size + (1 if self.shrunk_at is None else 1 / self.size))

    def shrink(self, first_try: float) -> None:
        # The requests that were out together shrink it once, however often they are tried again.
        if self.shrunk_at is None or first_try > self.shrunk_at:
            self.size, self.shrunk_at = max(1, 0.8 * self.size), time.monotonic()


class ChatServer:
    def __init__(
        self, url: str, name: str, most_in_flight: int | None, feedback: Feedback, extras: Request | None = None
    ) -> None:
        """`extras` are settings that go with every request, until the server says that it does not know them."""
        if "@" in urlsplit(url).netloc or urlsplit(url).query:
            raise InputError("Give the server's address without a key in it. Put the key in EGARSA_SERVER_KEY.")
        self.url, self.name, self.feedback, self.extras = url.rstrip("/"), name, feedback, extras or {}
        self.window = Window(most_in_flight or MOST_IN_FLIGHT)
        self.session = http.Session(self.window.most)
        if key := http.secret("EGARSA_SERVER_KEY"):
            self.session.headers["Authorization"] = f"Bearer {key}"
        self.answered_at = -math.inf
        self.models = self._list_models()
        if name not in self.models:
            names = ", ".join(list(self.models)[:20])
            raise InputError(f"The server has no model named {name}. Give one of these as --model: {names}.")

    def stream(self, jobs: Iterable[tuple[K, Request] | None]) -> Iterator[list[tuple[K, Completion]]]:
        """Replies as they come. The reader grows `window` for each that is of use. A stop waits for those in flight."""
        replies = queue.Queue[tuple[K, Completion | Exception]]()

        def ask(key: K, request: Request) -> None:
            try:
                replies.put((key, self._complete(request)))
            except Exception as error:
                replies.put((key, error))

        jobs, more, in_flight = iter(jobs), True, 0
        stop: Exception | None = None
        deadline, quiet_since, told = math.inf, time.monotonic(), 0
        while (more or in_flight) and time.monotonic() < deadline:
            if self.feedback.cancelled.is_set() and not isinstance(stop, Cancelled):
                stop, more, deadline = Cancelled(), False, time.monotonic() + DRAIN_S
            has_room = more and in_flight < int(self.window.size)
            if has_room:
                try:
                    if job := next(jobs):
                        # A daemon, so that a reply that never comes does not keep the process alive.
                        threading.Thread(target=ask, args=job, daemon=True).start()
                        in_flight += 1
                except StopIteration:
                    more = False
            arrived = _take_all(replies, 0 if has_room or not in_flight else 0.1)
            in_flight -= len(arrived)
            if arrived or not in_flight:
                quiet_since, told = time.monotonic(), 0
            elif (quiet_s := time.monotonic() - quiet_since) > 2 * TIMEOUT_S[1]:
                raise self._gone("the request timed out")
            elif quiet_s // SILENCE_S > told:
                told += 1
                self.feedback.info(f"Still waiting for the server, which has sent no answer for {quiet_s:.0f} s.")
            if faults := [reply for _, reply in arrived if isinstance(reply, Exception)]:
                stop, more = stop or faults[0], False
            if finished := [(key, reply) for key, reply in arrived if isinstance(reply, Completion)]:
                yield finished
        if stop:
            raise stop

    def _list_models(self) -> dict[str, Request]:
        def attempt() -> requests.Response:
            reply = self.session.get(f"{self.url}/models", timeout=TIMEOUT_S[0])
            if reply.status_code >= 500 or reply.status_code == 429:
                raise TransientError(http.excerpt(reply))
            return reply

        try:
            reply = with_retries(attempt, TRIES, self.feedback)
            _stop_if_refused(reply)
            return {entry["id"].removeprefix("models/"): entry for entry in reply.json()["data"]}
        except TransientError as fault:
            raise InputError(f"{self.url} lists no models ({fault}). It may still be starting.") from None
        except (requests.JSONDecodeError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{self.url} lists no models (HTTP {reply.status_code}). Give the base URL, ending in /v1."
            ) from error
        except requests.RequestException as error:
            raise InputError(f"The server {self.url} cannot be reached: {http.describe(error)}.") from None

    def _complete(self, request: Request) -> Completion:
        first_try = last_try = time.monotonic()

        def attempt() -> Completion:
            nonlocal last_try
            previous, last_try = last_try, time.monotonic()
            return self._attempt(request, first_try, previous)

        try:
            return with_retries(attempt, TRIES, self.feedback)
        except TransientError as fault:
            if fault.status == 429:
                raise Stopped(f"The server's quota is spent ({fault}). Run the same command later.") from None
            if fault.status in (None, 502, 503) and self.answered_at < first_try:
                raise self._gone(str(fault)) from None
            return Completion(fault=f"The server did not answer: {fault}.")

    def _gone(self, fault: str) -> Stopped:
        return Stopped(f"The server {self.url} stopped answering: {fault}. Run the same command when it is back.")

    def _attempt(self, request: Request, first_try: float, last_try: float) -> Completion:
        sent_at, extras = time.monotonic(), self.extras
        try:
            body = request | extras | {"model": self.name}
            reply = self.session.post(f"{self.url}/chat/completions", json=body, timeout=TIMEOUT_S)
        except requests.RequestException as error:
            if http.is_lasting(error):
                return Completion(fault=f"The request failed: {http.describe(error)}.")
            self.window.shrink(first_try)
            raise TransientError(http.describe(error), tries=TRIES if http.timed_out(error) else 1) from None
        _stop_if_refused(reply)
        status = reply.status_code
        if status in (400, 422) and (unknown := _named_in(reply.text, extras)):
            self.extras = {name: value for name, value in self.extras.items() if name not in unknown}
            return self._attempt(request, first_try, last_try)
        if status < 500 and status != 429:
            self.answered_at = time.monotonic()
            if self.answered_at - sent_at > SLOW_S:
                self.window.shrink(first_try)
            return _read(reply)
        turned_away = status in (429, 503)
        if turned_away:
            self.window.shrink(first_try)
        # Gemini gives its wait in the body.
        delay = re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', reply.text)
        wait_s = float(delay[1]) if delay else http.retry_after(reply)
        # A server that turns this request away while it answers others is busy, not broken.
        is_busy = turned_away and self.answered_at > last_try
        raise TransientError(http.excerpt(reply), wait_s, 0.25 if is_busy else 1, status)


def _named_in(complaint: str, extras: Request) -> set[str]:
    """The optional settings that a server's complaint is about, in whatever words it has for them."""
    return {name for name in extras if re.search(EXTRA_WORDS[name], complaint, re.IGNORECASE)}


def _take_all(replies: queue.Queue[K], wait_s: float) -> list[K]:
    try:
        return [replies.get(timeout=wait_s), *(replies.get() for _ in range(replies.qsize()))]
    except queue.Empty:
        return []


def _stop_if_refused(reply: requests.Response) -> None:
    if reply.status_code in (401, 403):
        raise Stopped(f"The server refused the key ({http.excerpt(reply)}). Check EGARSA_SERVER_KEY.")
    # Gemini sends a short retry delay with this too.
    if reply.status_code == 429 and "PerDay" in reply.text:
        raise Stopped("The server's quota for the day is spent. Run the same command tomorrow.")


def _read(reply: requests.Response) -> Completion:
    if reply.status_code == 404:
        raise Stopped(f"The server lists this model, but no longer serves it ({http.excerpt(reply)}).")
    if not reply.ok:
        return Completion(fault=f"The server answered {http.excerpt(reply)}")
    try:
        body = reply.json()
        choice = body["choices"][0]
        tokens = (choice.get("logprobs") or {}).get("content") or []
        # JSON can carry half of a character, which no file can hold.
        text = (choice["message"]["content"] or "").encode(errors="replace").decode()
        model = str(body.get("model") or "") or None
        return Completion(http.redact(text, SHORTEST_KEY), None, tokens, model, choice.get("finish_reason") == "length")
    except (ValueError, LookupError, TypeError, AttributeError):
        return Completion(fault=f"The server's reply is not a chat completion ({http.excerpt(reply)}).")
