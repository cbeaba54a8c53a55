"""Continuous batching: a waiting frame starts as soon as there is room, and each step advances all running ones."""

import time
from dataclasses import replace
from typing import Any

import torch

from egarsa.audit.schema import MAX_NEW_TOKENS
from egarsa.model.local.drafts import LONGEST_DRAFT, Drafter
from egarsa.model.local.model_runner import Context, ModelRunner
from egarsa.model.local.sequence import Sequence


class Scheduler:
    def __init__(self, runner: ModelRunner, drafter: Drafter, answer_slots: int) -> None:
        """A new sequence gets slots for its prompt, and `answer_slots` more."""
        self.runner, self.drafter, self.answer_slots = runner, drafter, answer_slots
        self.running: dict[Sequence, Context] = {}
        # These outgrew their slots. Their keys and values wait in RAM, until there is room for the longest answer.
        self.swapped: dict[Sequence, tuple[Context, list[torch.Tensor]]] = {}

    def find_slots(self, inputs: dict[str, Any]) -> range | None:
        """Returns slots for a new sequence with this prompt, or None if it must wait."""
        prompt = inputs["input_ids"].shape[1]
        if self.swapped:
            return None
        if prompt + MAX_NEW_TOKENS > self.runner.cache.size:
            # The cache's size came from an estimate, and a prompt in another script can be longer.
            if self.running:
                return None
            self.runner.resize(prompt + MAX_NEW_TOKENS)
        return self._free_slots(prompt + self.answer_slots)

    def prefill(self, sequence: Sequence, inputs: dict[str, Any], slots: range) -> None:
        """Reads a sequence's prompt, and chooses the first token of its answer."""
        context, logits = self.runner.prefill(inputs, slots)
        best, likeliest = _maxima(logits)
        sequence.append_token(logits[0], best[0], likeliest[0])
        if not sequence.finished:
            self.running[sequence] = context

    def step(self) -> None:
        """Adds at least one token to every running sequence, and more where its draft was right."""
        self._swap_in()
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
        self._swap_out()

    def _swap_out(self) -> None:
        for sequence, context in list(self.running.items()):
            needed = context.prompt_length + min(len(sequence.tokens) + LONGEST_DRAFT, MAX_NEW_TOKENS)
            if needed > len(context.slots):
                self.swapped[sequence] = self.running.pop(sequence), self.runner.cache.copy_out(context.slots)

    def _swap_in(self) -> None:
        for sequence, (context, saved) in list(self.swapped.items()):
            if slots := self._free_slots(context.prompt_length + MAX_NEW_TOKENS):
                self.runner.cache.copy_in(saved, slots.start)
                self.running[sequence] = replace(context, slots=slots)
                del self.swapped[sequence]

    def _free_slots(self, count: int) -> range | None:
        """The first range of so many slots that no running sequence has."""
        start = 0
        for taken in sorted((context.slots for context in self.running.values()), key=lambda slots: slots.start):
            if taken.start - start >= count:
                break
            start = taken.stop
        return range(start, start + count) if start + count <= self.runner.cache.size else None


def _maxima(logits: torch.Tensor) -> tuple[list[float], list[int]]:
    if logits.is_cuda:
        best, likeliest = logits.max(dim=-1)
        return best.tolist(), likeliest.tolist()
    # On a CPU, NumPy finds them many times faster than torch does.
    rows = logits.float().numpy()
    tokens = rows.argmax(axis=-1)
    return rows[range(len(rows)), tokens].tolist(), tokens.tolist()
