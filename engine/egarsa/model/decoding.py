"""Greedy decoding that is held to the audit schema and reads the risk logits on the way."""

import json
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from llguidance import LLMatcher, LLTokenizer
from transformers import LogitsProcessor

from egarsa.audit.answer import Answer
from egarsa.audit.schema import BEFORE_RISK, MAX_NEW_TOKENS, Form, json_schema
from egarsa.audit.vocabulary import PerLevel
from egarsa.feedback import Feedback
from egarsa.model.prompting import risk_tokens

# Any layout that a model was trained on must pass, or the grammar would steer it. Only the length is bounded.
WHITESPACE = r"[\x20\x0A\x0D\x09]{1,40}"


def grammar(form: Form) -> str:
    layout = {"whitespace_pattern": WHITESPACE, "json_allow_general_unicode_escapes": True}
    schema = json_schema(form) | {"x-guidance": layout}
    return f"start: /{WHITESPACE}/? audit\naudit: %json {json.dumps(schema)}"


@dataclass
class Rules:
    """What all the answers of one form share."""

    tokenizer: Any
    vocabulary: LLTokenizer
    end_tokens: list[int]
    form: Form
    constrained: bool

    @cached_property
    def matcher(self) -> LLMatcher | None:
        return LLMatcher(self.vocabulary, grammar(self.form), log_level=0) if self.constrained else None

    def begin(self) -> "Writing":
        return Writing(self)


class Writing:
    """One answer while it is written."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.matcher = rules.matcher.deep_copy() if rules.matcher else None
        self.written = b""
        self.tokens: list[int] = []
        self.overruled = 0
        self.risk_logits: PerLevel | None = None
        self.fault: str | None = None
        self.done = False

    @property
    def text(self) -> str:
        return self.written.decode(errors="replace")

    def answer(self) -> Answer:
        if self.fault:
            return Answer(self.text, fault=self.fault, tokens=len(self.tokens), overruled=self.overruled)
        return Answer.read(self.text, self.rules.form, self.risk_logits, len(self.tokens), self.overruled)

    def choose(self, logits: torch.Tensor, best: float, token: int) -> int:
        """Writes the next token. `best` and `token` are the logits' maximum, so that most never leave the GPU."""
        end_tokens = self.rules.end_tokens
        # The maximum is NaN if any logit is.
        if not self.done and not math.isfinite(best):
            self.done, self.fault = (
                True,
                "The model's logits were not numbers, which points to an overflow or bad weights.",
            )
        if self.done:
            return end_tokens[0]
        if self.matcher:
            token = self._held_to_grammar(self.matcher, token, logits)
        if self.fault or token in end_tokens:
            self.done = True
            return token
        piece = self.rules.vocabulary.decode_bytes([token])
        self.written += piece
        self.tokens.append(token)
        if self.risk_logits is None:
            self._read_risk(logits)
        self.done = len(self.tokens) == MAX_NEW_TOKENS or (b"}" in piece and _is_closed(self.text))
        return token

    def _held_to_grammar(self, matcher: LLMatcher, token: int, logits: torch.Tensor) -> int:
        # The mask is built only when the model's own choice breaks the schema.
        if matcher.try_consume_tokens([token]):
            return token
        allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
        token = int(logits.cpu().masked_fill(allowed[: len(logits)] == 0, -torch.inf).argmax())
        self.overruled += 1
        if not matcher.consume_token(token):
            self.fault = f"The grammar could not go on: {matcher.get_error():.200}"
        return token

    def _read_risk(self, logits: torch.Tensor) -> None:
        """Keeps the logits if the token just written is the first to reach into the risk value."""
        text = self.text
        key = BEFORE_RISK.search(text)
        if key and key.end() < len(text):
            low, medium, high = logits[risk_tokens(self.rules.tokenizer, key.group())].tolist()
            self.risk_logits = (low, medium, high)


@dataclass(eq=False)
class AuditDecoder(LogitsProcessor):
    """For transformers' `generate`: chooses each row's next token, and leaves it no other."""

    rules: Rules
    feedback: Feedback
    rows: list[Writing] = field(default_factory=list)

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.feedback.stop_if_cancelled()
        self.rows = self.rows or [self.rules.begin() for _ in scores]
        best, tokens = (values.tolist() for values in scores.max(dim=-1))
        chosen = [row.choose(*step) for row, *step in zip(self.rows, scores, best, tokens, strict=True)]
        forced = torch.full_like(scores, -torch.inf)
        forced[range(len(chosen)), chosen] = 0
        return forced

    def answers(self) -> list[Answer]:
        return [row.answer() for row in self.rows]


def _is_closed(text: str) -> bool:
    try:
        json.JSONDecoder().raw_decode(text, text.index("{"))
    except ValueError:
        return False
    return True
