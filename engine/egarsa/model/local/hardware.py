"""The device that a model runs on, its number type, and its free memory."""

import gc
import re
from dataclasses import dataclass

import psutil
import torch

from egarsa.audit.answer import NumberType
from egarsa.errors import InputError
from egarsa.model.profile import GB

# This much is left to the driver, for the kernels that it loads and for the CUDA graphs.
GPU_RESERVE_BYTES = 0.42 * GB
ALTERNATIVES = "Use a model server (--server URL), or ask for the CPU (--device cpu), which is far slower."


@dataclass(frozen=True)
class Machine:
    device: str
    dtype: torch.dtype
    free_ram: int
    # These describe the chosen GPU, if there is one.
    free_gpu: int = 0
    total_gpu: int = 0

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def usable_bytes(self) -> float:
        """The memory that torch may take on the device."""
        return max(0.0, self.free_gpu - GPU_RESERVE_BYTES) if self.on_gpu else self.free_ram


def inspect_machine(device: str, number_type: NumberType | None = None) -> Machine:
    """Without a `number_type`, it chooses the fastest that the device computes in natively."""
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise InputError(f"The device {device!r} is not known. Use cpu, cuda, or a numbered GPU like cuda:1.")
    if device == "cpu":
        fastest = "bfloat16" if cpu_has_bf16() else "float32"
        return Machine(device, getattr(torch, number_type or fastest), psutil.virtual_memory().available)
    index = int(device.partition(":")[2] or 0)
    if index >= torch.cuda.device_count():
        raise InputError(f"PyTorch finds no NVIDIA GPU for --device {device}. {ALTERNATIVES}")
    with torch.cuda.device(index):
        # What torch still holds from an earlier audit in this process would count as used.
        gc.collect()
        torch.cuda.empty_cache()
        free, total = torch.cuda.mem_get_info()
        fastest = "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    dtype = getattr(torch, number_type or fastest)
    return Machine(f"cuda:{index}", dtype, psutil.virtual_memory().available, free, total)


def cpu_has_bf16() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_avx512_bf16_supported()


def cap_allocator(machine: Machine) -> None:
    """Past its free memory, a Windows driver would spill into RAM and become very slow, instead of failing."""
    if machine.on_gpu:
        torch.cuda.set_per_process_memory_fraction(machine.usable_bytes / machine.total_gpu, machine.device)


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only torch's GPU allocator raises OutOfMemoryError. The others raise a plain error."""
    plain = re.search("out of memory|ALLOC_FAILED|DefaultCPUAllocator", str(error))
    return isinstance(error, torch.OutOfMemoryError) or bool(plain)


def shortage(error: RuntimeError) -> str:
    """Names the memory that ran out, and what to do about it."""
    if "DefaultCPUAllocator" in str(error):
        return "the free RAM. Close other programs, or use a model server (--server URL)."
    return f"the GPU's memory. {ALTERNATIVES}"
