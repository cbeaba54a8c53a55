"""The model's forward passes: the prefill of prompts, and a decode step for all running sequences."""

from dataclasses import dataclass
from typing import Any

import torch

from egarsa.model.local.attention import (
    PACKED,
    CachedAttention,
    CpuDecodeAttention,
    GpuDecodeAttention,
    PrefillAttention,
    Span,
)
from egarsa.model.local.cuda_graphs import SIZES, DecodeGraphs
from egarsa.model.local.hardware import Machine
from egarsa.model.local.kv_cache import KVCache

# The tests hold these to `generate`, token for token. Others may have sliding windows or positions of their own.
ARCHITECTURES = ("qwen3_vl", "idefics3")


@dataclass
class Context:
    """What the model remembers of one sequence."""

    slots: range
    prompt_length: int
    # Qwen3-VL gives an image fewer positions than tokens.
    position_shift: int


def is_supported(model: Any) -> bool:
    attention = model.config.get_text_config()._attn_implementation
    return model.config.model_type in ARCHITECTURES and attention in ("sdpa", PACKED)


class ModelRunner:
    def __init__(self, model: Any, machine: Machine, cache_size: int) -> None:
        self.model, self.machine = model, machine
        self.decoder, self.head = model.get_decoder(), model.get_output_embeddings()
        self.embed = model.get_input_embeddings()
        self.decoder.config._attn_implementation = PACKED
        self.rope_owner = next((module for module in model.modules() if "rope_deltas" in vars(module)), None)
        self._allocate(cache_size)

    def resize(self, cache_size: int) -> None:
        """Replaces the KV cache with an empty one. The old one goes first, since both may not fit."""
        del self.graphs, self.cache
        self._allocate(cache_size)

    @torch.inference_mode()
    def _allocate(self, cache_size: int) -> None:
        self.graphs: DecodeGraphs | None = None
        self.cache = KVCache(self.decoder.config, cache_size, self.machine.dtype, self.machine.device)
        if self.machine.on_gpu:
            self.graphs = DecodeGraphs(self._forward_on_gpu, self._embeddings([0]), self.cache.padding_slot)

    @torch.inference_mode()
    def prefill(self, inputs: dict[str, Any], slots: list[range]) -> tuple[list[Context], torch.Tensor]:
        """Reads each row of `inputs` into the first of its slots. Returns a row of logits for what follows each."""
        length = inputs["input_ids"].shape[1]
        starts = torch.tensor([[own.start] for own in slots])
        attention = PrefillAttention(self.cache, (starts + torch.arange(length)).to(self.machine.device))
        # Nothing reads the last layer's output for the other tokens, so its largest part skips them.
        with self.decoder.layers[-1].mlp.register_forward_pre_hook(lambda _, hidden: hidden[0][:, -1:]):
            logits = self.model(**inputs, cached_attention=attention, use_cache=False, logits_to_keep=1).logits
        shifts = self.rope_owner.rope_deltas.flatten().tolist() if self.rope_owner else [0] * len(slots)
        return [Context(own, length, shift) for own, shift in zip(slots, shifts, strict=True)], logits[:, 0]

    @torch.inference_mode()
    def decode(self, feeds: list[tuple[Context, int, list[int]]]) -> torch.Tensor:
        """Returns a row of logits for each token fed.

        A feed is a sequence's context, how many tokens of its answer the cache holds, and the tokens to add.
        """
        spans, tokens, columns = [], [], []
        for context, answered, fed in feeds:
            span = Span(context.slots.start, context.prompt_length + answered, len(fed))
            spans.append(span)
            tokens += fed
            columns += [(slot - span.start + context.position_shift, span.start, slot) for slot in span.new_slots]
        embeddings, layout = self._embeddings(tokens), torch.tensor(columns).T
        if not self.graphs:
            hidden = self._forward(embeddings, layout[0], CpuDecodeAttention(self.cache, spans))
        elif len(tokens) <= SIZES[0]:
            hidden = self.graphs.replay(embeddings, layout)
        else:
            hidden = self._forward_on_gpu(embeddings, layout.to(self.machine.device))
        return self.head(hidden)[0]

    def _embeddings(self, tokens: list[int]) -> torch.Tensor:
        return self.embed(torch.tensor([tokens], device=self.machine.device))

    def _forward_on_gpu(self, embeddings: torch.Tensor, layout: torch.Tensor) -> torch.Tensor:
        positions, starts, slots = layout
        return self._forward(embeddings, positions, GpuDecodeAttention(self.cache, starts, slots))

    def _forward(self, embeddings: torch.Tensor, positions: torch.Tensor, attention: CachedAttention) -> torch.Tensor:
        return self.decoder(
            inputs_embeds=embeddings,
            position_ids=positions[None],
            # Our attention needs no mask. Given one of four dimensions, transformers builds no other.
            attention_mask=embeddings.new_empty(1, 1, 0, 0),
            cached_attention=attention,
            use_cache=False,
        ).last_hidden_state
