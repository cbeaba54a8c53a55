"""The keys and values of one sequence."""

from typing import Any

import torch


class KVCache:
    """It is allocated whole, so a sequence that has begun never runs out of memory."""

    def __init__(self, config: Any, capacity: int, dtype: torch.dtype, device: str) -> None:
        head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        shape = (config.num_hidden_layers, 2, 1, config.num_key_value_heads, capacity, head_size)
        # For each layer, its keys and its values.
        self.layers = torch.empty(shape, dtype=dtype, device=device).unbind()
        self.capacity = capacity
