"""Auditing through an OpenAI-compatible server, such as vLLM."""

import base64
import io
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from PIL import Image

from egarsa import web
from egarsa.audit.answer import Answer
from egarsa.audit.schema import BEFORE_RISK, MAX_NEW_TOKENS, Form, json_schema
from egarsa.audit.vocabulary import LEVELS, PerLevel
from egarsa.errors import InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.model.profile import Profile, adapter_digest
from egarsa.pictures import capped

TIMEOUT_S = (10, 600)
TOP_LOGPROBS = 20
# The log-probability of a level that is not among the server's top choices.
UNLISTED = -30.0


class ServedAuditor:
    def __init__(
        self, url: str, name: str, profile: Profile, batch_size: int, constrained: bool, feedback: Feedback
    ) -> None:
        if "@" in urlsplit(url).netloc or urlsplit(url).query:
            raise InputError("Give the server's address without a key in it. Put the key in EGARSA_SERVER_KEY.")
        self.url = url.rstrip("/")
        self.name = name
        self.profile = profile
        self.batch_size = batch_size
        self.constrained = constrained
        self.feedback = feedback
        self.logprobs = True
        self.session = web.retrying_session(batch_size)
        if key := web.secret("EGARSA_SERVER_KEY"):
            self.session.headers["Authorization"] = f"Bearer {key}"

        root = self._listed_model().get("root") or name
        adapter = profile.adapter
        if adapter and Path(adapter).is_dir():
            adapter = adapter_digest(Path(adapter))
        served = name if root == name else f"{name} ({root})"
        self.provenance = profile.provenance(served, served, adapter, "served")

    def audit(self, images: Sequence[Image.Image], form: Form = Form.FULL) -> list[Answer]:
        self.feedback.stop_if_cancelled()
        with ThreadPoolExecutor(self.batch_size) as pool:
            asked = [pool.submit(self._ask, image, form) for image in images]
        # Answers that did arrive are kept. A lasting fault stops the next batch, in which none will.
        if asked and all(future.exception() for future in asked):
            asked[0].result()
        return [
            Answer(fault=str(fault)) if isinstance(fault := future.exception(), Stopped) else future.result()
            for future in asked
        ]

    def _listed_model(self) -> dict[str, Any]:
        """A server that is asked for an adapter's base answers without the adapter, and says nothing."""
        try:
            reply = self.session.get(f"{self.url}/models", timeout=TIMEOUT_S[0])
            self._stop_if_refused(reply)
            listed = {entry["id"].removeprefix("models/"): entry for entry in reply.json()["data"]}
        except (requests.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{self.url} lists no models. Give the base URL, ending in /v1.") from error
        except requests.RequestException as error:
            raise InputError(f"The server {self.url} cannot be reached: {web.describe(error)}.") from None
        if self.name not in listed:
            names = ", ".join(list(listed)[:20])
            raise InputError(f"The server has no model named {self.name}. Give one of these as --model: {names}.")
        adapters = [name for name, entry in listed.items() if entry.get("parent") == self.name]
        if self.profile.adapter and (adapters or self.name == self.profile.base):
            raise InputError(
                f"{self.name} is the base model, and would answer without the adapter of {self.profile.name}. "
                f"Give the adapter's name on the server as --model{': ' if adapters else ''}{', '.join(adapters)}."
            )
        if adapters:
            self.feedback.warning(f"{self.name} is a base model. Its adapters are not used: {', '.join(adapters)}.")
        return listed[self.name]

    def _ask(self, image: Image.Image, form: Form) -> Answer:
        post = partial(self.session.post, f"{self.url}/chat/completions", timeout=TIMEOUT_S)
        request = self._request(image, form)
        try:
            reply = post(json=request | ({"logprobs": True, "top_logprobs": TOP_LOGPROBS} if self.logprobs else {}))
            if reply.status_code in (400, 422) and "logprobs" in reply.text.lower():
                self.logprobs = False
                reply = post(json=request)
        except requests.RequestException as error:
            raise Stopped(f"The server {self.url} stopped answering: {web.describe(error)}.") from None
        self._stop_if_refused(reply)
        if not reply.ok:
            return Answer(fault=f"The server answered {web.excerpt(reply)}")
        try:
            choice = reply.json()["choices"][0]
            text = web.redact(choice["message"]["content"] or "")
            logits = risk_logprobs((choice.get("logprobs") or {}).get("content") or [])
        except (ValueError, LookupError, TypeError):
            return Answer(fault=f"The server's reply is not a chat completion ({web.excerpt(reply)}).")
        if logits and not all(map(math.isfinite, logits)):
            return Answer(text, fault="The server's log-probabilities were not numbers.")
        answer = Answer.read(text, form, logits)
        if answer.audit and self.profile.risk_offsets and not logits:
            raise Stopped("The server gives no log-probabilities, so the operating point cannot be applied.")
        return answer

    def _request(self, image: Image.Image, form: Form) -> dict[str, Any]:
        jpeg = io.BytesIO()
        capped(image, self.profile.image_size).save(jpeg, "JPEG", quality=95)
        url = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
        content = [
            {"type": "image_url", "image_url": {"url": url}},
            {"type": "text", "text": self.profile.instruction(form)},
        ]
        request = {
            "model": self.name,
            "messages": [{"role": "user", "content": content}],
            "temperature": 0,
            "max_tokens": MAX_NEW_TOKENS,
        }
        if self.constrained:
            schema = {"name": "audit", "schema": json_schema(form)}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        return request

    def _stop_if_refused(self, reply: requests.Response) -> None:
        if reply.status_code in (401, 403):
            raise Stopped(f"The server refused the key ({web.excerpt(reply)}). Check EGARSA_SERVER_KEY.")
        if reply.status_code == 429:
            raise Stopped(f"The server's quota is spent ({web.excerpt(reply)}). Run the same command later.")


def risk_logprobs(tokens: list[dict[str, Any]]) -> PerLevel | None:
    """Each level's log-probability at the first token that reaches into the risk value."""
    # The last match, since a model that thinks aloud may draft its answer first.
    keys = list(BEFORE_RISK.finditer("".join(token["token"] for token in tokens)))
    if not keys:
        return None
    start, position = keys[-1].end(), 0
    for token in tokens:
        if position + len(token["token"]) > start:
            return _by_level(token, lead=token["token"][: start - position])
        position += len(token["token"])
    return None


def _by_level(token: dict[str, Any], lead: str) -> PerLevel | None:
    best: dict[str, float] = {}
    for choice in token.get("top_logprobs") or []:
        begun = choice["token"].removeprefix(lead).lower()
        for level in LEVELS:
            if begun and choice["token"].startswith(lead) and f'{level}",'.lower().startswith(begun):
                best[level] = max(choice["logprob"], best.get(level, UNLISTED))
    if not best:
        return None
    low, medium, high = (best.get(level, UNLISTED) for level in LEVELS)
    return low, medium, high
