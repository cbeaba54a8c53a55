"""The keys and values of all running sequences."""

from typing import Any

import torch


def slot_shape(config: Any) -> tuple[int, int, int, int]:
    """What is kept of one token: [layers, keys or values, heads, head size]."""
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    return config.num_hidden_layers, 2, heads, head_size


class KVCache:
    """A slot holds one token, and a sequence has a range of slots. The cache never moves, as CUDA graphs require."""

    def __init__(self, config: Any, size: int, dtype: torch.dtype, device: str) -> None:
        *outer, head_size = slot_shape(config)
        # The tokens that only pad a pass are written to one more slot, which no sequence has.
        self.size = self.padding_slot = size
        # Each is [keys or values, heads, slots, head size].
        self.layers = torch.empty((*outer, size + 1, head_size), dtype=dtype, device=device).unbind()

    def copy_out(self, slots: range) -> list[torch.Tensor]:
        """Returns a copy in RAM."""
        return [layer[:, :, slots.start : slots.stop].to("cpu", copy=True) for layer in self.layers]

    @torch.inference_mode()
    def copy_in(self, saved: list[torch.Tensor], start: int) -> None:
        for layer, own in zip(self.layers, saved, strict=True):
            layer.narrow(2, start, own.shape[2]).copy_(own)
