"""The model's forward passes: the prefill of one prompt, and a decode step for all running sequences."""

from dataclasses import dataclass
from typing import Any

import torch

from egarsa.model.local.attention import PACKED, Span
from egarsa.model.local.hardware import Machine
from egarsa.model.local.kv_cache import KVCache

# The tests hold these to `generate`, token for token. Others may have sliding windows or positions of their own.
ARCHITECTURES = ("qwen3_vl", "idefics3")


@dataclass
class Context:
    """What the model remembers of one sequence."""

    cache: KVCache
    prompt_length: int
    # Qwen3-VL gives an image fewer positions than tokens.
    position_shift: int


def is_supported(model: Any) -> bool:
    attention = model.config.get_text_config()._attn_implementation
    return model.config.model_type in ARCHITECTURES and attention in ("sdpa", PACKED)


class ModelRunner:
    def __init__(self, model: Any, machine: Machine) -> None:
        self.model, self.machine = model, machine
        self.decoder, self.head = model.get_decoder(), model.get_output_embeddings()
        self.decoder.config._attn_implementation = PACKED
        self.rope_owner = next((module for module in model.modules() if "rope_deltas" in vars(module)), None)

    @torch.inference_mode()
    def prefill(self, inputs: dict[str, Any], capacity: int) -> tuple[Context, torch.Tensor]:
        """Reads one prompt into a new cache of `capacity` tokens, and returns the logits that follow it."""
        length = inputs["input_ids"].shape[1]
        cache = KVCache(self.decoder.config, capacity, self.machine.dtype, self.machine.device)
        logits = self.model(**inputs, spans=[Span(cache, 0, length)], use_cache=False, logits_to_keep=1).logits
        return Context(cache, length, int(self.rope_owner.rope_deltas) if self.rope_owner else 0), logits[0]

    @torch.inference_mode()
    def decode(self, feeds: list[tuple[Context, int, list[int]]]) -> torch.Tensor:
        """Returns a row of logits for each token fed.

        A feed is a sequence's context, how many tokens of its answer the cache holds, and the tokens to add.
        """
        spans, tokens = [], []
        positions: list[Any] = []
        for context, answered, fed in feeds:
            cached = context.prompt_length + answered
            spans.append(Span(context.cache, cached, len(fed)))
            tokens += fed
            positions += range(cached + context.position_shift, cached + context.position_shift + len(fed))
        device = self.machine.device
        hidden = self.decoder(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=torch.tensor([positions], device=device),
            # The spans have masks of their own. Given one of four dimensions, transformers builds no other.
            attention_mask=torch.empty(1, 1, 0, 0, device=device),
            spans=spans,
            use_cache=False,
        ).last_hidden_state
        return self.head(hidden)[0]
