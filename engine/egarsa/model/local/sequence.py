"""One answer while it is decoded: greedily, within the grammar, and with its risk logits read on the way."""

import json
import math

import torch
from llguidance import LLMatcher

from egarsa.audit.answer import Answer
from egarsa.audit.schema import BEFORE_RISK, MAX_NEW_TOKENS
from egarsa.audit.vocabulary import PerLevel
from egarsa.model.local.grammar import Grammar
from egarsa.model.local.prompting import risk_tokens


class Sequence:
    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self.matcher = grammar.new_matcher()
        self.written = b""
        self.tokens: list[int] = []
        self.overruled = 0
        self.risk_logits: PerLevel | None = None
        self.fault: str | None = None
        self.finished = False

    @property
    def text(self) -> str:
        return self.written.decode(errors="replace")

    def answer(self) -> Answer:
        if self.fault:
            return Answer(self.text, fault=self.fault, tokens=len(self.tokens), overruled=self.overruled)
        return Answer.read(self.text, self.grammar.form, self.risk_logits, len(self.tokens), self.overruled)

    def append_token(self, logits: torch.Tensor, best: float, token: int) -> int:
        """Chooses the next token. `best` and `token` are the logits' maximum, so that most never leave the GPU."""
        end_tokens = self.grammar.end_tokens
        # The maximum is NaN if any logit is.
        if not self.finished and not math.isfinite(best):
            self.finished = True
            self.fault = "The model's logits were not numbers, which points to an overflow or bad weights."
        if self.finished:
            return end_tokens[0]
        if self.matcher:
            token = self._held_to_grammar(self.matcher, token, logits)
        if self.fault or token in end_tokens:
            self.finished = True
            return token
        piece = self.grammar.vocabulary.decode_bytes([token])
        self.written += piece
        self.tokens.append(token)
        if self.risk_logits is None and b"overall_risk_level" in self.written:
            self._read_risk(logits)
        self.finished = len(self.tokens) == MAX_NEW_TOKENS or (b"}" in piece and _is_closed(self.text))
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
            low, medium, high = logits[risk_tokens(self.grammar.tokenizer, key.group())].tolist()
            self.risk_logits = (low, medium, high)


def _is_closed(text: str) -> bool:
    try:
        json.JSONDecoder().raw_decode(text, text.index("{"))
    except ValueError:
        return False
    return True
