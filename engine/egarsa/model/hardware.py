"""Where a model runs, in which number type, and whether it fits."""

import re
from dataclasses import dataclass
from typing import Any

import psutil
import torch

from egarsa.errors import InputError
from egarsa.model.profile import GB, Precision, Size

# Four bits, and the doubly quantised scales.
NF4_BYTES = 0.516
# One frame's cache and activations.
WORKING_BYTES = 0.5 * GB
# Python, torch and the tensors in transit, when the weights go to a GPU.
HOST_BYTES = 4 * GB
# Left to the driver and to CUDA's own libraries.
GPU_RESERVE_BYTES = 0.15 * GB
# Past these, more rows at a time gain nothing.
CPU_ROWS, GPU_ROWS = 16, 64
# The instruction and a long audit. A token of image covers 32 × 32 pixels.
TEXT_TOKENS, PIXELS_A_TOKEN = 1100, 1024
CHOICES = "Use a model server (--server URL), or ask for the CPU (--device cpu), which is far slower."


@dataclass(frozen=True)
class Machine:
    device: str
    free_ram: int
    # Of the chosen GPU, if there is one.
    free_gpu: int = 0
    total_gpu: int = 0
    bf16: bool = False

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def dtype(self) -> torch.dtype:
        if not self.on_gpu:
            return torch.float32
        return torch.bfloat16 if self.bf16 else torch.float16

    @property
    def allocator_share(self) -> float:
        """The share of the card that torch may take.

        Past its free memory, a Windows driver spills into RAM and crawls instead of failing.
        """
        return max(0.0, self.free_gpu - GPU_RESERVE_BYTES) / self.total_gpu

    def needed_bytes(self, size: Size, precision: Precision) -> float:
        packed = size.quantisable if precision == "nf4" else 0
        return packed * NF4_BYTES + (size.weights - packed) * self.dtype.itemsize + WORKING_BYTES

    def check_fits(self, name: str, size: Size, precision: Precision) -> None:
        needed = self.needed_bytes(size, precision)
        if self.on_gpu and needed > self.free_gpu:
            smaller = " --precision nf4 needs less." if precision == "full" else ""
            raise InputError(
                f"{name} needs about {needed / GB:.1f} GB of GPU memory, and {self.device} has "
                f"{self.free_gpu / GB:.1f} GB free.{smaller} {CHOICES}"
            )
        ram = min(needed, HOST_BYTES) if self.on_gpu else needed
        if ram > self.free_ram:
            raise InputError(
                f"{name} needs about {ram / GB:.1f} GB of RAM, and {self.free_ram / GB:.1f} GB is free. "
                "Close other programs, or use a model server (--server URL)."
            )


def inspect_machine(device: str) -> Machine:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise InputError(f"The device {device!r} is not known. Use cpu, cuda, or a numbered GPU like cuda:1.")
    free_ram = psutil.virtual_memory().available
    if device == "cpu":
        return Machine(device, free_ram)
    index = int(device.partition(":")[2] or 0)
    if index >= torch.cuda.device_count():
        raise InputError(f"PyTorch finds no NVIDIA GPU for --device {device}. {CHOICES}")
    with torch.cuda.device(index):
        free, total = torch.cuda.mem_get_info()
        bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return Machine(f"cuda:{index}", free_ram, free, total, bf16)


def cap_allocator(machine: Machine) -> None:
    if machine.on_gpu:
        torch.cuda.set_per_process_memory_fraction(machine.allocator_share, machine.device)


def rows_that_fit(machine: Machine, config: Any, image_size: int) -> int:
    """How many answers to write at a time, from the memory that the loaded weights have left."""
    if not machine.on_gpu:
        return CPU_ROWS
    text = config.get_text_config()
    heads = getattr(text, "num_key_value_heads", text.num_attention_heads)
    head = getattr(text, "head_dim", text.hidden_size // text.num_attention_heads)
    token_bytes = 2 * text.num_hidden_layers * heads * head * machine.dtype.itemsize
    spare = machine.free_gpu - GPU_RESERVE_BYTES - WORKING_BYTES - torch.cuda.memory_allocated(machine.device)
    return max(1, min(GPU_ROWS, int(spare / token_bytes / (TEXT_TOKENS + image_size**2 / PIXELS_A_TOKEN))))
