"""Continuous batching: a waiting frame starts as soon as there is room, and each step advances all running ones."""

import time
from typing import Any

import torch

from egarsa.audit.schema import MAX_NEW_TOKENS
from egarsa.model.local.drafts import Drafter
from egarsa.model.local.model_runner import Context, ModelRunner
from egarsa.model.local.sequence import Sequence


class Scheduler:
    def __init__(self, runner: ModelRunner, drafter: Drafter, kv_tokens: int) -> None:
        """`kv_tokens` is the most that the caches of all running sequences may hold together."""
        self.runner, self.drafter, self.kv_tokens = runner, drafter, kv_tokens
        self.running: dict[Sequence, Context] = {}

    def has_room(self, inputs: dict[str, Any]) -> bool:
        used = sum(context.cache.capacity for context in self.running.values())
        return not self.running or used + _capacity(inputs) <= self.kv_tokens

    def prefill(self, sequence: Sequence, inputs: dict[str, Any]) -> None:
        """Reads a sequence's prompt, and chooses the first token of its answer."""
        context, logits = self.runner.prefill(inputs, _capacity(inputs))
        best, likeliest = _maxima(logits)
        sequence.append_token(logits[0], best[0], likeliest[0])
        if not sequence.finished:
            self.running[sequence] = context

    def step(self) -> None:
        """Adds at least one token to every running sequence, and more where its draft was right."""
        if not self.running:
            return
        started = time.perf_counter()
        drafts = self.drafter.propose([sequence.tokens for sequence in self.running])
        feeds = [
            (context, len(sequence.tokens) - 1, [sequence.tokens[-1], *draft])
            for (sequence, context), draft in zip(self.running.items(), drafts, strict=True)
        ]
        logits = self.runner.decode(feeds)
        best, likeliest = _maxima(logits)
        first = 0
        for sequence, draft in zip(self.running, drafts, strict=True):
            known = len(sequence.tokens)
            for row, drafted in enumerate([*draft, None], first):
                # The logits after a wrong draft token are never read, and the next step overwrites its keys.
                if sequence.append_token(logits[row], best[row], likeliest[row]) != drafted or sequence.finished:
                    break
            self.drafter.learn(sequence.tokens, known)
            first += 1 + len(draft)
        self.drafter.costs.record(len(logits), time.perf_counter() - started)
        self.running = {sequence: context for sequence, context in self.running.items() if not sequence.finished}


def _capacity(inputs: dict[str, Any]) -> int:
    return inputs["input_ids"].shape[1] + MAX_NEW_TOKENS


def _maxima(logits: torch.Tensor) -> tuple[list[float], list[int]]:
    if logits.is_cuda:
        best, likeliest = logits.max(dim=-1)
        return best.tolist(), likeliest.tolist()
    # On a CPU, NumPy finds them many times faster than torch does.
    rows = logits.float().numpy()
    tokens = rows.argmax(axis=-1)
    return rows[range(len(rows)), tokens].tolist(), tokens.tolist()
