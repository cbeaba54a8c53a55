"""Greedy decoding that is held to the audit schema and reads the risk logits on the way."""

import json
from dataclasses import dataclass, field
from typing import Any

import torch
from llguidance import LLMatcher, LLTokenizer
from transformers import LogitsProcessor

from egarsa.audit.answer import Answer
from egarsa.audit.schema import BEFORE_RISK, Form, json_schema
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
class _Row:
    matcher: LLMatcher | None
    written: bytes = b""
    tokens: int = 0
    overruled: int = 0
    risk_logits: PerLevel | None = None
    fault: str | None = None
    done: bool = False

    @property
    def text(self) -> str:
        return self.written.decode(errors="replace")


@dataclass(eq=False)
class AuditDecoder(LogitsProcessor):
    """Chooses each row's next token, and leaves `generate` no other."""

    tokenizer: Any
    vocabulary: LLTokenizer
    end_tokens: list[int]
    form: Form
    constrained: bool
    feedback: Feedback
    rows: list[_Row] = field(default_factory=list)

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.feedback.stop_if_cancelled()
        if not self.rows:
            first = LLMatcher(self.vocabulary, grammar(self.form), log_level=0) if self.constrained else None
            self.rows = [_Row(first.deep_copy() if first else None) for _ in scores]
        chosen = [self._step(row, logits) for row, logits in zip(self.rows, scores.cpu(), strict=True)]
        forced = torch.full_like(scores, -torch.inf)
        forced[range(len(chosen)), chosen] = 0
        return forced

    def answers(self) -> list[Answer]:
        return [
            Answer(row.text, fault=row.fault, tokens=row.tokens, overruled=row.overruled)
            if row.fault
            else Answer.read(row.text, self.form, row.risk_logits, row.tokens, row.overruled)
            for row in self.rows
        ]

    def _step(self, row: _Row, logits: torch.Tensor) -> int:
        if row.done or row.fault:
            return self.end_tokens[0]
        # The maximum is NaN if any logit is.
        best, index = logits.max(dim=0)
        if not best.isfinite():
            row.fault = "The model's logits were not numbers, which points to an overflow or bad weights."
            return self.end_tokens[0]
        token = int(index)
        if row.matcher:
            token = self._held_to_grammar(row, row.matcher, token, logits)
        if token in self.end_tokens:
            row.done = True
            return token
        piece = self.vocabulary.decode_bytes([token])
        row.written += piece
        row.tokens += 1
        if row.risk_logits is None:
            self._read_risk(row, logits)
        row.done = b"}" in piece and _is_closed(row.text)
        return token

    def _held_to_grammar(self, row: _Row, matcher: LLMatcher, token: int, logits: torch.Tensor) -> int:
        # The mask is built only when the model's own choice breaks the schema.
        if matcher.try_consume_tokens([token]):
            return token
        allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
        token = int(logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf).argmax())
        row.overruled += 1
        if not matcher.consume_token(token):
            row.fault = f"The grammar could not go on: {matcher.get_error():.200}"
        return token

    def _read_risk(self, row: _Row, logits: torch.Tensor) -> None:
        """Keeps the logits if the token just written is the first to reach into the risk value."""
        text = row.text
        key = BEFORE_RISK.search(text)
        if key and key.end() < len(text):
            low, medium, high = logits[risk_tokens(self.tokenizer, key.group())].tolist()
            row.risk_logits = (low, medium, high)


def _is_closed(text: str) -> bool:
    try:
        json.JSONDecoder().raw_decode(text, text.index("{"))
    except ValueError:
        return False
    return True
