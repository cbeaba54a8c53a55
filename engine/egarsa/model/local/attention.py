"""Attention for a pass in which the tokens of many sequences are packed, and for the vision tower on a CPU."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface

from egarsa.model.local.kv_cache import KVCache

PACKED, VISION = "egarsa_packed", "egarsa_vision"
# So many heads at a time keep their scores in the processor's cache.
HEADS_AT_A_TIME = 2


@dataclass
class Span:
    """One sequence's part of a pass."""

    cache: KVCache
    # How many of its tokens the cache held before this pass, and how many this pass adds.
    cached: int
    length: int
    # Every layer uses the same mask, so the first one leaves it here.
    mask: torch.Tensor | None = None


def packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    spans: list[Span] | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """The tensors are [1, heads, tokens, head size]. Without `spans`, as in training, this is the usual SDPA."""
    if spans is None:
        return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **options)
    _, heads, tokens, head_size = query.shape
    kv_heads, scale = key.shape[1], options["scaling"]
    group = heads // kv_heads
    new = torch.stack([key, value]).split([span.length for span in spans], dim=3)
    for span, own in zip(spans, new, strict=True):
        span.cache.layers[module.layer_idx].narrow(3, span.cached, span.length).copy_(own)
    if not spans[0].cached:
        # A prompt has a pass to itself. Its heads are repeated, since not every GPU has a kernel for grouped ones.
        keys, values = (tensor.repeat_interleave(group, dim=1) for tensor in (key, value))
        return _whole_attention(query, keys, values, scale, causal=True), None

    # The heads that share keys become extra queries of one head, so the cache is read once and never copied.
    folded = query.unflatten(1, (kv_heads, group)).transpose(2, 3).reshape(1, kv_heads, tokens * group, head_size)
    outputs = []
    for span, queries in zip(spans, folded.split([span.length * group for span in spans], dim=2), strict=True):
        if span.mask is None and span.length > 1:
            later = queries.new_full((span.length, span.cached + span.length), -torch.inf).triu(span.cached + 1)
            span.mask = later.repeat_interleave(group, dim=0)
        keys, values = span.cache.layers[module.layer_idx].narrow(3, 0, span.cached + span.length).unbind()
        outputs.append(scaled_dot_product_attention(queries, keys, values, span.mask, scale=scale))
    output = torch.cat(outputs, dim=2).unflatten(2, (tokens, group)).transpose(1, 2)
    return output.reshape(1, tokens, heads, head_size), None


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
