"""Faster linear layers for inference on a CPU. They hold the same weights, and no gradient passes through them."""

from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any

import torch

from egarsa.model.local.attention import VISION
from egarsa.model.local.fused_nf4 import TILE_ROWS, FusedNF4, has_fused_kernel
from egarsa.model.local.hardware import cpu_has_bf16
from egarsa.model.local.model_runner import is_supported

# So many rows of a weight are expanded at a time, or half as many in fp32. They then stay in the processor's cache.
BLOCK_ROWS = 1024
# From so many tokens on, expanding a block once is faster than the fused kernel, which expands it for every few tokens.
LEAST_TOKENS = 64
# Up to so many tokens, a product in fp32 is faster with the weights on the left.
FEW_TOKENS = 128


def _linear(weight: torch.Tensor, bias: torch.Tensor | None, x: torch.Tensor) -> torch.Tensor:
    tokens = x.reshape(-1, x.shape[-1])
    if x.dtype != torch.float32 or len(tokens) > FEW_TOKENS or bias is not None:
        return torch.nn.functional.linear(x, weight, bias)
    return (weight @ tokens.T).T.contiguous().view(*x.shape[:-1], -1)


def _linear_in_blocks(
    blocks: Iterable[torch.Tensor], rows: int, bias: torch.Tensor | None, x: torch.Tensor
) -> torch.Tensor:
    """The `blocks` together are a weight with so many `rows`."""
    # Products that were kept until the end would lie between the freed blocks, and malloc could not use those again.
    output = x.new_empty(*x.shape[:-1], rows)
    for block, part in zip(blocks, output.split(_block_rows(x.dtype), dim=-1), strict=True):
        part.copy_(_linear(block, None, x))
    return output if bias is None else output + bias


def _block_rows(dtype: torch.dtype) -> int:
    return BLOCK_ROWS * 2 // dtype.itemsize


def _converting_linear(weight: torch.Tensor, bias: torch.Tensor | None, x: torch.Tensor) -> torch.Tensor:
    """For a weight that is stored in another number type."""
    blocks = (block.to(x.dtype) for block in weight.split(_block_rows(x.dtype)))
    return _linear_in_blocks(blocks, len(weight), bias, x)


class BlockedNF4:
    """bitsandbytes' own layer suits a few tokens at a time, and is slow on a whole prompt."""

    def __init__(self, layer: Any) -> None:
        from bitsandbytes.functional import dequantize_blockwise

        state = layer.weight.quant_state
        self.may_fuse = has_fused_kernel() and layer.out_features % TILE_ROWS == 0
        self.blocksize, self.code, self.bias = state.blocksize, state.code, layer.bias
        self.packed = layer.weight.data.view(layer.out_features, -1)
        self.scales = (dequantize_blockwise(state.absmax, state.state2) + state.offset).view(layer.out_features, -1)

    @cached_property
    def fused(self) -> FusedNF4:
        return FusedNF4(self.packed, self.scales, self.code)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        # The fused kernel would round any other number type to bf16.
        if self.may_fuse and x.dtype == torch.bfloat16 and x.shape[:-1].numel() < LEAST_TOKENS:
            return self.fused(x) if self.bias is None else self.fused(x) + self.bias
        rows, expand = _block_rows(x.dtype), torch.ops.bitsandbytes.dequantize_4bit
        blocks = (
            expand(packed, scales, self.blocksize, "nf4", (len(packed), x.shape[-1]), x.dtype)
            for packed, scales in zip(self.packed.split(rows), self.scales.split(rows), strict=True)
        )
        return _linear_in_blocks(blocks, len(self.packed), self.bias, x)


class PrepackedBF16:
    """oneDNN rearranges a plain weight in every product. This does it once."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        self.layer = layer

    @cached_property
    def weight(self) -> torch.Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.layer.weight, LEAST_TOKENS)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.layer.bias, "none", [], "")


def speed_up(model: Any, dtype: torch.dtype) -> None:
    prepacks = dtype == torch.bfloat16 and cpu_has_bf16() and torch.backends.mkldnn.is_available()
    for layer in model.modules():
        if state := getattr(getattr(layer, "weight", None), "quant_state", None):
            if isinstance(layer, torch.nn.Linear) and layer.in_features % state.blocksize == 0:
                layer.forward = BlockedNF4(layer)  # type: ignore[method-assign, assignment]
        elif type(layer) is torch.nn.Linear and layer.weight.dtype != dtype:
            layer.forward = partial(_converting_linear, layer.weight, layer.bias)  # type: ignore[method-assign]
        elif type(layer) is torch.nn.Linear and prepacks:
            layer.forward = PrepackedBF16(layer)  # type: ignore[method-assign, assignment]
        elif type(layer) is torch.nn.Linear and dtype == torch.float32:
            layer.forward = partial(_linear, layer.weight, layer.bias)  # type: ignore[method-assign]
    model.get_input_embeddings().register_forward_hook(lambda _, __, rows: rows.to(dtype))
    vision = getattr(model.config, "vision_config", None)
    if prepacks and is_supported(model) and vision:
        vision._attn_implementation = VISION
