"""Answers that are written side by side, on the model's own forward pass.

`generate` waits for its slowest row, and checks drafts for only one. Here rows come and go singly, and each pass
checks a draft for every row.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from transformers import Cache, DynamicLayer

from egarsa.model.decoding import Writing
from egarsa.model.drafts import Drafts, best_width

# Those that the tests hold to `generate`, token for token. Others may have sliding windows or positions of their own.
ARCHITECTURES = ("qwen3_vl", "idefics3")
# What a pass costs besides its tokens, counted in tokens: mostly reading the weights. A GPU's is an estimate.
STEP_COST = {"cpu": 24, "cuda": 200}
# The cache grows by so many tokens at a time.
GROWTH = 128


class _WeightsFirst(TorchFunctionMode):
    """For a few rows, the CPU's BLAS multiplies up to twice as fast with the weights on the left."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is not torch.nn.functional.linear or len(args) != 3 or args[2] is not None:
            return function(*args, **kwargs or {})
        rows, weight, _ = args
        return (weight @ rows.flatten(0, -2).T).T.contiguous().view(*rows.shape[:-1], -1)


class _RowLayer(DynamicLayer):
    """One layer's cache, in which each row has a length of its own and is written in place."""

    keys: torch.Tensor
    values: torch.Tensor
    # For each row, where the coming pass's tokens go; and the longest row's end.
    slots: torch.Tensor
    end = 0

    def __init__(self, rows: int, like: Any) -> None:
        super().__init__()
        self.keys, self.values = (t.new_zeros(rows, t.shape[1], 0, t.shape[3]) for t in (like.keys, like.values))
        self.is_initialized = True

    def reserve(self, end: int) -> None:
        if (missing := end - self.keys.shape[2]) > 0:
            padding = (0, 0, 0, missing + GROWTH)
            self.keys, self.values = (torch.nn.functional.pad(t, padding) for t in (self.keys, self.values))

    def put(self, row: int, prompt: Any) -> None:
        length = prompt.keys.shape[2]
        self.reserve(length)
        for ours, theirs in ((self.keys, prompt.keys), (self.values, prompt.values)):
            # Cleared too: a NaN that the last row left would get through the mask.
            ours[row, :, :length], ours[row, :, length:] = theirs[0], 0

    def move(self, source: int, target: int) -> None:
        self.keys[target], self.values[target] = self.keys[source], self.values[source]

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> tuple[torch.Tensor, torch.Tensor]:
        self.reserve(self.end)
        for ours, new in ((self.keys, keys), (self.values, values)):
            ours[: len(new)].scatter_(2, self.slots[:, None, :, None].expand_as(new), new)
        return self.keys[: len(keys), :, : self.end], self.values[: len(keys), :, : self.end]


@dataclass
class _Row:
    writing: Writing
    prompt_length: int
    # Qwen3-VL gives an image fewer positions than tokens.
    position_shift: int


class Batch:
    def __init__(self, model: Any, capacity: int, drafts: Drafts) -> None:
        self.model, self.capacity, self.drafts = model, capacity, drafts
        self.rows: list[_Row] = []
        self.layers: list[_RowLayer] = []
        self.positioner = next((module for module in model.modules() if "rope_deltas" in vars(module)), None)
        self.products = _WeightsFirst() if model.device.type == "cpu" else nullcontext()

    @torch.no_grad()
    def add(self, inputs: dict[str, Any], writing: Writing) -> None:
        """Reads one prompt, and writes its answer's first token."""
        output = self.model(**inputs, use_cache=True, logits_to_keep=1)
        logits = output.logits[0, -1].float()
        best, token = logits.max(dim=0)
        writing.choose(logits, float(best), int(token))
        if writing.done:
            return
        self.layers = self.layers or [_RowLayer(self.capacity, layer) for layer in output.cache.layers]
        for layer, prompt in zip(self.layers, output.cache.layers, strict=True):
            layer.put(len(self.rows), prompt)
        shift = int(self.positioner.rope_deltas) if self.positioner else 0
        self.rows.append(_Row(writing, inputs["input_ids"].shape[1], shift))

    @torch.no_grad()
    def step(self) -> None:
        """Writes at least one more token of every answer, and lets the finished ones go."""
        guesses = [self.drafts.guess(row.writing.tokens) for row in self.rows]
        width = best_width(guesses, STEP_COST[self.model.device.type])
        fed = []
        for row, guess in zip(self.rows, guesses, strict=True):
            # A short draft is filled with its first token, as good a guess as any.
            last = row.writing.tokens[-1]
            fed.append([last, *(token for token, _ in guess), *[last] * width][: 1 + width])
        with self.products:
            logits = self._forward(fed)
        best, likeliest = (values.tolist() for values in logits.max(dim=-1))
        for index, (row, tokens) in enumerate(zip(self.rows, fed, strict=True)):
            known = len(row.writing.tokens)
            for place, guessed in enumerate([*tokens[1:], None]):
                # Logits after a wrong guess are never read, and the next pass overwrites its place in the cache.
                chosen = row.writing.choose(logits[index, place], best[index][place], likeliest[index][place])
                if chosen != guessed or row.writing.done:
                    break
            self.drafts.learn(row.writing.tokens, known)
        for index in reversed(range(len(self.rows))):
            if self.rows[index].writing.done:
                self._remove(index)

    def _forward(self, fed: list[list[int]]) -> torch.Tensor:
        device = self.model.device
        cached = [row.prompt_length + len(row.writing.tokens) - 1 for row in self.rows]
        slots = torch.tensor(cached, device=device)[:, None] + torch.arange(len(fed[0]), device=device)
        end = max(cached) + len(fed[0])
        for layer in self.layers:
            layer.slots, layer.end = slots, end
        return self.model(
            input_ids=torch.tensor(fed, device=device),
            attention_mask=(torch.arange(end, device=device) <= slots[:, :, None])[:, None],
            position_ids=slots + torch.tensor([[row.position_shift] for row in self.rows], device=device),
            cache=Cache(layers=self.layers),
            use_cache=True,
        ).logits

    def _remove(self, index: int) -> None:
        last = self.rows.pop()
        if index < len(self.rows):
            self.rows[index] = last
            for layer in self.layers:
                layer.move(len(self.rows), index)
