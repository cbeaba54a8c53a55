"""Attention for a pass in which the tokens of many sequences are packed, and for the vision tower on a CPU."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface

from egarsa.model.local.kv_cache import KVCache

PACKED, VISION = "egarsa_packed", "egarsa_vision"
# So many heads at a time keep their scores in the processor's cache.
HEADS_AT_A_TIME = 2


@dataclass(frozen=True)
class Span:
    """One sequence's part of a decode step."""

    # Its first slot, how many of its tokens the cache held before this step, and how many this step adds.
    start: int
    cached: int
    length: int

    @property
    def new_slots(self) -> range:
        return range(self.start + self.cached, self.start + self.cached + self.length)


class CachedAttention(ABC):
    """The attention of one pass. It is made once, and serves every layer."""

    def __init__(self, cache: KVCache, slots: torch.Tensor) -> None:
        """`slots` are where the keys and values of the pass's tokens go, as [rows, tokens]."""
        self.cache, self.slots = cache, slots

    @abstractmethod
    def attend(self, query: torch.Tensor, stored: torch.Tensor, scale: float) -> torch.Tensor:
        """`stored` is one layer of the cache. The result is [rows, tokens, heads, head size]."""


class PrefillAttention(CachedAttention):
    """Each row is a whole prompt."""

    def attend(self, query: torch.Tensor, stored: torch.Tensor, scale: float) -> torch.Tensor:
        # The heads are repeated, since not every GPU has a kernel for grouped ones.
        group = query.shape[1] // stored.shape[1]
        keys, values = stored[:, :, self.slots].transpose(1, 2).repeat_interleave(group, dim=2)
        return _whole_attention(query, keys, values, scale, causal=True)


class CpuDecodeAttention(CachedAttention):
    """One sequence after another."""

    def __init__(self, cache: KVCache, spans: list[Span]) -> None:
        super().__init__(cache, torch.tensor([[slot for span in spans for slot in span.new_slots]]))
        self.spans = spans
        self.masks: dict[Span, torch.Tensor] = {}

    def attend(self, query: torch.Tensor, stored: torch.Tensor, scale: float) -> torch.Tensor:
        folded, group = _fold(query, stored)
        outputs = []
        parts = folded.transpose(1, 2).split([span.length * group for span in self.spans], dim=2)
        for span, queries in zip(self.spans, parts, strict=True):
            if span.length > 1 and span not in self.masks:
                later = queries.new_full((span.length, span.cached + span.length), -torch.inf).triu(span.cached + 1)
                self.masks[span] = later.repeat_interleave(group, dim=0)
            keys, values = stored.narrow(2, span.start, span.cached + span.length).split(1)
            outputs.append(scaled_dot_product_attention(queries, keys, values, self.masks.get(span), scale=scale))
        return _unfold(torch.cat(outputs, dim=2).transpose(1, 2), group)


class GpuDecodeAttention(CachedAttention):
    """All tokens in one kernel, whose shapes depend only on their number.

    Each token reads from its sequence's first slot up to its own, so drafts need no mask. Of torch's kernels for
    sequences of unequal length, only the memory-efficient one is built for Windows and for older cards.
    """

    def __init__(self, cache: KVCache, starts: torch.Tensor, slots: torch.Tensor) -> None:
        super().__init__(cache, slots[None])
        self.lengths = (slots - starts + 1).int()
        # The kernel wants one start more than there are tokens, and does not read the last.
        self.starts = pad(starts, (0, 1)).int()
        self.tokens = torch.arange(len(self.starts), dtype=torch.int32, device=slots.device)

    def attend(self, query: torch.Tensor, stored: torch.Tensor, scale: float) -> torch.Tensor:
        folded, group = _fold(query, stored)
        keys, values = stored.transpose(1, 2).split(1)
        output, *_ = torch.ops.aten._efficient_attention_forward(
            folded,
            keys,
            values,
            bias=None,
            cu_seqlens_q=self.tokens * group,
            cu_seqlens_k=self.starts,
            max_seqlen_q=group,
            max_seqlen_k=self.cache.size,
            dropout_p=0.0,
            custom_mask_type=0,
            scale=scale,
            seqlen_k=self.lengths,
        )
        return _unfold(output, group)


def _fold(query: torch.Tensor, stored: torch.Tensor) -> tuple[torch.Tensor, int]:
    """Makes the heads that share keys into extra queries of one head, so that the cache is never copied.

    Returns [1, tokens × group, KV heads, head size], and the number of heads in a group.
    """
    grouped = query.unflatten(1, (stored.shape[1], -1))
    return grouped.permute(0, 3, 2, 1, 4).flatten(1, 2), grouped.shape[2]


def _unfold(output: torch.Tensor, group: int) -> torch.Tensor:
    return output.unflatten(1, (-1, group)).transpose(2, 3).flatten(2, 3)


def packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    cached_attention: CachedAttention | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """The tensors are [rows, heads, tokens, head size]. With no `cached_attention`, as in training, it is SDPA."""
    if cached_attention is None:
        return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **options)
    stored = cached_attention.cache.layers[module.layer_idx]
    stored[:, :, cached_attention.slots] = torch.stack([key, value]).transpose(1, 2).to(stored.dtype)
    return cached_attention.attend(query, stored, options["scaling"]), None


def vision_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    if attention_mask is not None:
        return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **options)
    return _whole_attention(query, key, value, options["scaling"], causal=False), None


def _whole_attention(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, causal: bool
) -> torch.Tensor:
    """Attention within one prompt or one image. The result is [batch, tokens, heads, head size]."""
    if query.is_cuda or query.dtype != torch.bfloat16:
        return scaled_dot_product_attention(query, key, value, is_causal=causal, scale=scale).transpose(1, 2)
    # On a CPU, torch's fused kernel computes in fp32. Plain products use the bf16 units, and are over twice as fast.
    tokens, outputs = query.shape[2], []
    mask = query.new_full((tokens, tokens), -torch.inf).triu(1) if causal else query.new_zeros(())
    for queries, keys, values in zip(
        *(t.flatten(0, 1).split(HEADS_AT_A_TIME) for t in (query, key, value)), strict=True
    ):
        outputs.append(torch.baddbmm(mask, queries, keys.mT, beta=int(causal), alpha=scale).softmax(dim=-1) @ values)
    return torch.cat(outputs).view(query.shape).transpose(1, 2)


for _name, _function in ((PACKED, packed_attention), (VISION, vision_attention)):
    AttentionInterface.register(_name, _function)
    AttentionMaskInterface.register(_name, AttentionMaskInterface()["sdpa"])
