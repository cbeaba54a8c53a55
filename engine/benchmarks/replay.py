"""An auditor for random weights, which write nonsense. Its passes are real, and its tokens are an invented audit's."""

import itertools
import time
from functools import cached_property

import torch
from PIL import Image

from benchmarks.random_qwen import invented_audit
from egarsa.audit.answer import Answer
from egarsa.model.local.auditor import LocalAuditor
from egarsa.model.local.grammar import Grammar
from egarsa.model.local.sequence import Sequence


class ReplayedSequence(Sequence):
    def __init__(self, grammar: Grammar, text: str) -> None:
        super().__init__(grammar)
        self.script = grammar.tokenizer.encode(text, add_special_tokens=False)

    def append_token(self, logits: torch.Tensor, best: float, token: int) -> int:
        return super().append_token(logits, best, token if self.finished else self.script[len(self.tokens)])


class ReplayAuditor(LocalAuditor):
    @cached_property
    def seeds(self) -> "itertools.count[int]":
        return itertools.count(1000)

    def new_sequence(self, grammar: Grammar) -> Sequence:
        return ReplayedSequence(grammar, invented_audit(next(self.seeds)))


def seconds_a_frame(auditor: ReplayAuditor, images: list[Image.Image]) -> tuple[list[Answer], float]:
    started = time.perf_counter()
    answers = auditor.audit(images)
    if faults := [answer.fault for answer in answers if answer.fault]:
        raise SystemExit(f"A replay failed: {faults[0]}")
    return answers, (time.perf_counter() - started) / len(answers)
