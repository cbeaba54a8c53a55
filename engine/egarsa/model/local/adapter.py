"""Attaching a LoRA adapter. PEFT only warns when its keys match nothing, and the base then answers in its name."""

import warnings
from pathlib import Path
from typing import Any

import torch
from peft import PeftConfig, PeftModel, load_peft_weights, set_peft_model_state_dict
from peft.tuners.lora import LoraLayer
from safetensors import SafetensorError

from egarsa.errors import InputError

# The most that rounding may change an adapter's update, as a share of its size, for the adapter to be merged.
MERGE_ERROR = 0.05


def fit_adapter(base: Any, folder: Path, trainable: bool = False) -> Any:
    """Refuses an adapter whose names or shapes do not fit. `base` may be a skeleton with no weights."""
    misfit = f"The adapter in {folder} does not fit its base model"
    try:
        config = PeftConfig.from_pretrained(str(folder))
        config.inference_mode = not trainable
        with warnings.catch_warnings(action="ignore"):
            model = PeftModel(base, config).eval()
            result = set_peft_model_state_dict(model, load_peft_weights(str(folder), device="cpu"))
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{misfit}: {error!s:.300}") from error
    if result.unexpected_keys:
        raise InputError(f"{misfit}: {result.unexpected_keys[0]} matches no layer.")
    if unfilled := [key for key in result.missing_keys if "lora_" in key]:
        raise InputError(f"{misfit}: it has no weights for {unfilled[0]}.")
    return model


def attach_adapter(base: Any, folder: Path, trainable: bool = False) -> Any:
    """Also refuses an adapter that would change nothing."""
    model = fit_adapter(base, folder, trainable)
    weights = dict(model.named_parameters())
    factors = [(weights[name], weights[name.replace("lora_A", "lora_B")]) for name in weights if "lora_A" in name]
    if factors and not any(down.any() and up.any() for down, up in factors):
        raise InputError(f"The adapter in {folder} changes nothing: the base model would answer in its place.")
    return model


@torch.no_grad()
def for_inference(model: Any, dtype: torch.dtype, quantised: bool) -> Any:
    """Merges the adapter, which is faster, unless the base's number type would round too much of it away."""
    layers = [layer for layer in model.modules() if isinstance(layer, LoraLayer)]
    if not quantised and (dtype == torch.float32 or _survives_merging(layers)):
        return model.merge_and_unload()
    if dtype == torch.bfloat16:
        for layer in layers:
            layer.lora_A.to(dtype)
            layer.lora_B.to(dtype)
    return model


def _survives_merging(layers: list[Any]) -> bool:
    error = size = 0.0
    for layer in layers:
        weight, update = layer.get_base_layer().weight, layer.get_delta_weight("default").float()
        kept = (weight + update).to(weight.dtype).float() - weight
        error += float((kept - update).square().sum())
        size += float(update.square().sum())
    return error < MERGE_ERROR**2 * size
