"""Small calculations with known answers. A build of torch can see a card for which it has no kernels, or wrong ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from egarsa.errors import InputError
from egarsa.model.local.attention import GpuDecodeAttention
from egarsa.model.local.hardware import ALTERNATIVES, Machine
from egarsa.model.local.kv_cache import KVCache


def check_product(machine: Machine, quantised: bool) -> None:
    with _explaining_faults(machine):
        weights = torch.ones(64, 64, dtype=machine.dtype, device=machine.device)
        product = weights @ weights
        if quantised:
            import bitsandbytes

            packed, state = bitsandbytes.functional.quantize_4bit(weights, quant_type="nf4")
            product = bitsandbytes.matmul_4bit(weights, packed, state)
        _expect(float(product.mean()) == 64)


def check_gpu_attention(machine: Machine, config: Any) -> None:
    """Each slot holds its own number. Queries of zeros then give the mean number of the slots that they read."""
    with _explaining_faults(machine):
        cache = KVCache(config, 8, machine.dtype, machine.device)
        stored = cache.layers[0]
        stored[:] = torch.arange(cache.size + 1, device=machine.device)[:, None]
        query = stored.new_zeros(1, config.num_attention_heads, 2, stored.shape[-1])
        starts, slots = torch.tensor([[4, 0], [6, 2]], device=machine.device)
        output = GpuDecodeAttention(cache, starts, slots).attend(query, stored, 1.0)
        for token, mean in enumerate((5, 1)):
            _expect(bool(((output[0, token].float() - mean).abs() < 0.01 * mean).all()))


def _expect(is_right: bool) -> None:
    if not is_right:
        raise RuntimeError("it gave a wrong result")


@contextmanager
def _explaining_faults(machine: Machine) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        fault = str(error).strip().partition("\n")[0]
        raise InputError(
            f"A small test calculation failed on {machine.device} ({fault}). This build of PyTorch, "  # nosec B608 - advice, and no SQL
            f"{torch.__version__}, may not suit the card. Update the driver and set the engine up again. {ALTERNATIVES}"
        ) from error
