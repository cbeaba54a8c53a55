"""Continuous batching: a waiting frame starts as soon as there is room, and each step advances all running ones."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any

import torch

from egarsa.audit.schema import MAX_NEW_TOKENS
from egarsa.model.local.drafts import LONGEST_DRAFT, Drafter
from egarsa.model.local.memory import MemoryNeeds
from egarsa.model.local.model_runner import Context, ModelRunner
from egarsa.model.local.prompting import joined
from egarsa.model.local.sequence import Sequence

# So that prompts can share a pass, one place may stand empty for every so many running sequences.
RUNNING_PER_EMPTY_PLACE = 12


class Scheduler:
    def __init__(self, runner: ModelRunner, drafter: Drafter, memory: MemoryNeeds, batch_size: int) -> None:
        self.runner, self.drafter, self.batch_size = runner, drafter, batch_size
        self.prompts_a_pass = memory.prompts_a_pass
        self.least_answer_slots = memory.answer_slots(runner.machine, runner.cache.size)
        # Each has the model inputs of its prompt.
        self.waiting: dict[Sequence, dict[str, Any]] = {}
        self.running: dict[Sequence, Context] = {}
        # These outgrew their slots. Their keys and values wait in RAM, until there is room for the longest answer.
        self.swapped: dict[Sequence, tuple[Context, list[torch.Tensor]]] = {}

    @property
    def has_room(self) -> bool:
        """Whether another sequence may be added to `waiting`."""
        unfinished = len(self.waiting) + len(self.running) + len(self.swapped)
        return len(self.waiting) < self.prompts_a_pass and unfinished < self.batch_size

    def step(self) -> None:
        """Runs one pass: the prefill of waiting sequences if they can start, and otherwise a decode step."""
        self._swap_in()
        if starting := self._find_slots():
            self._prefill(starting)
        elif self.running:
            self._decode()
            self._swap_out()

    def _find_slots(self) -> dict[Sequence, range]:
        """Returns the waiting sequences that start now, each with its slots."""
        if self.swapped or not self.waiting:
            return {}
        first = next(iter(self.waiting.values()))
        prompt = first["input_ids"].shape[1]
        if prompt + MAX_NEW_TOKENS > self.runner.cache.size:
            # The cache's size came from an estimate, and a prompt in another script can be longer.
            if self.running:
                return {}
            self.runner.resize(prompt + MAX_NEW_TOKENS)
        share = self.runner.cache.size // self.batch_size
        count = min(max(share, prompt + self.least_answer_slots), prompt + MAX_NEW_TOKENS)
        places = list(islice(self._free_slots(count), self.batch_size - len(self.running)))
        if len(places) < min(self.prompts_a_pass, len(self.running) // RUNNING_PER_EMPTY_PLACE):
            return {}
        alike = takewhile(lambda sequence: _shapes(self.waiting[sequence]) == _shapes(first), self.waiting)
        return dict(zip(alike, places, strict=False))

    def _prefill(self, starting: dict[Sequence, range]) -> None:
        """Reads the prompts, and chooses the first token of each answer."""
        inputs = joined([self.waiting.pop(sequence) for sequence in starting])
        contexts, logits = self.runner.prefill(inputs, list(starting.values()))
        for sequence, context, row, best, likeliest in zip(starting, contexts, logits, *_maxima(logits), strict=True):
            sequence.append_token(row, best, likeliest)
            if not sequence.finished:
                self.running[sequence] = context

    def _decode(self) -> None:
        """Adds at least one token to every running sequence, and more where its draft was right."""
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

    def _swap_out(self) -> None:
        for sequence, context in list(self.running.items()):
            needed = context.prompt_length + min(len(sequence.tokens) + LONGEST_DRAFT, MAX_NEW_TOKENS)
            if needed > len(context.slots):
                self.swapped[sequence] = self.running.pop(sequence), self.runner.cache.copy_out(context.slots)

    def _swap_in(self) -> None:
        for sequence, (context, saved) in list(self.swapped.items()):
            if slots := next(self._free_slots(context.prompt_length + MAX_NEW_TOKENS), None):
                self.runner.cache.copy_in(saved, slots.start)
                self.running[sequence] = replace(context, slots=slots)
                del self.swapped[sequence]

    def _free_slots(self, count: int) -> Iterator[range]:
        """Yields ranges of so many slots. They overlap neither each other nor those of a running sequence."""
        start, size = 0, self.runner.cache.size
        taken = sorted((context.slots.start, context.slots.stop) for context in self.running.values())
        for stop, next_start in [*taken, (size, size)]:
            yield from (range(first, first + count) for first in range(start, stop - count + 1, count))
            start = next_start


def _shapes(inputs: dict[str, Any]) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in inputs.items() if isinstance(value, torch.Tensor)}


def _maxima(logits: torch.Tensor) -> tuple[list[float], list[int]]:
    if logits.is_cuda:
        best, likeliest = logits.max(dim=-1)
        return best.tolist(), likeliest.tolist()
    # On a CPU, NumPy finds them many times faster than torch does.
    rows = logits.float().numpy()
    tokens = rows.argmax(axis=-1)
    return rows[range(len(rows)), tokens].tolist(), tokens.tolist()
