"""Layers for inference on a GPU: those whose weights stay in RAM, and those that need fewer kernels."""

from functools import partial
from typing import Any

import torch
from torch.nn.functional import linear, rms_norm

from egarsa.model.local.memory import tower_linears
from egarsa.model.local.model_runner import is_supported


class HostEmbedding(torch.nn.Module):
    """An input embedding that stays in RAM. The default model's would take 1.25 GB of the GPU's memory."""

    def __init__(self, weight: torch.Tensor) -> None:
        super().__init__()
        # A plain tensor is no parameter, so `to` leaves it where it is.
        self.weight = weight.data

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.weight[tokens.cpu()].to(tokens.device)


def offload_embedding(model: Any) -> None:
    model.set_input_embeddings(HostEmbedding(model.get_input_embeddings().weight))


def offload_tower(model: Any) -> None:
    """Keeps the vision tower's weights in RAM. For each image, they visit the GPU one layer at a time."""
    for layer in tower_linears(model):
        layer.forward = partial(_linear_from_ram, layer.weight.data, layer.bias)  # type: ignore[method-assign]
        layer.register_parameter("weight", None)


def _linear_from_ram(weight: torch.Tensor, bias: torch.Tensor | None, x: torch.Tensor) -> torch.Tensor:
    return linear(x, weight.to(x.device, non_blocking=True), bias)


def fuse_norms(model: Any) -> None:
    """transformers spells RMSNorm out in eight kernels, and torch has it in one."""
    if not is_supported(model):
        return
    for layer in model.get_decoder().modules():
        if type(layer).__name__ in ("Qwen3VLTextRMSNorm", "LlamaRMSNorm"):
            weight = layer.weight
            layer.forward = partial(rms_norm, normalized_shape=weight.shape, weight=weight, eps=layer.variance_epsilon)
