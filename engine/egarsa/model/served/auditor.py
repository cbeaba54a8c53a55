"""Auditing through an OpenAI-compatible server, such as vLLM."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from egarsa.audit.answer import Answer, Fingerprint
from egarsa.audit.schema import BEFORE_RISK, MAX_NEW_TOKENS, Form, json_schema
from egarsa.audit.vocabulary import LEVELS, PerLevel
from egarsa.errors import InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.model.auditor import Auditor, Jobs, K
from egarsa.model.profile import Profile, adapter_digest
from egarsa.model.served.client import LOGPROBS, NO_THINKING, ChatServer, Completion, Request, chat_request
from egarsa.model.served.fingerprint import probe_image, take_fingerprint

# The log-probability of a level that is not among the server's top choices.
UNLISTED = -30.0


class ServedAuditor(Auditor):
    def __init__(
        self, url: str, name: str, profile: Profile, batch_size: int | None, constrained: bool, feedback: Feedback
    ) -> None:
        self.server = ChatServer(url, name, batch_size, feedback, LOGPROBS | NO_THINKING)
        self.batch_size = self.server.window.most
        self.profile, self.constrained = profile, constrained

        # A server that is asked for an adapter's base answers without the adapter, and says nothing.
        adapters = [other for other, own in self.server.models.items() if own.get("parent") == name]
        entry = self.server.models[name]
        root = entry.get("root") or name
        if profile.adapter and (adapters or (profile.base in (name, root) and not entry.get("parent"))):
            raise InputError(
                f"{name} is the base model, and would answer without the adapter of {profile.name}. "
                f"Give the adapter's name on the server as --model{': ' if adapters else ''}{', '.join(adapters)}."
            )
        if adapters:
            feedback.warning(f"{name} is a base model. Its adapters are not used: {', '.join(adapters)}.")

        self.names, self.warned_of = {_stem(name), _stem(root)}, set[str | None]()
        adapter = profile.adapter
        if adapter and Path(adapter).is_dir():
            adapter = adapter_digest(Path(adapter))
        served = name if root == name else f"{name} ({root})"
        self.provenance = profile.provenance(served, served, adapter, "served")

    def stream(self, jobs: Jobs[K], form: Form = Form.FULL) -> Iterator[list[tuple[K, Answer]]]:
        for replies in self.server.stream(job and (job[0], self._request(job[1], form)) for job in jobs):
            yield [(key, self._answer(reply, form)) for key, reply in replies]

    def fingerprint(self) -> Fingerprint | None:
        return take_fingerprint(self.server, self._request(probe_image(), Form.FULL))

    def _request(self, image: Image.Image, form: Form) -> Request:
        schema = json_schema(form, bounded_text=False) if self.constrained else None
        return chat_request([image, self.profile.instruction(form)], schema, self.profile.image_size, MAX_NEW_TOKENS)

    def _answer(self, reply: Completion, form: Form) -> Answer:
        try:
            logits = risk_logprobs(reply.logprobs)
            if logits and not all(map(math.isfinite, logits)):
                raise ValueError
        except (ValueError, LookupError, TypeError):
            return Answer(reply.text, fault="The server's log-probabilities were not numbers.")
        answer = reply.answer(form, logits)
        if answer.audit and self.profile.risk_offsets and not logits:
            raise Stopped("The server gives no log-probabilities, so the operating point cannot be applied.")
        if answer.audit:
            self.server.window.grow()
        return replace(answer, served_by=self._other_model(reply.model))

    def _other_model(self, name: str | None) -> str | None:
        """Servers add a date, a folder or a revision to a name, so only one that shares nothing with ours counts."""
        said = _stem(name or "")
        if any(said in own or own in said for own in self.names):
            return None
        if name not in self.warned_of:
            self.warned_of.add(name)
            self.server.feedback.warning(f"The server answers with {name}, not {self.server.name}. The results say so.")
        return name


def _stem(name: str) -> str:
    return name.lower().rstrip("/").rpartition("/")[2]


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
