"""A whole run as on a smaller card: this process fills the GPU, and a fresh one must make do with the rest."""

from concurrent.futures import ProcessPoolExecutor, wait
from multiprocessing import get_context
from pathlib import Path

import torch

from benchmarks.random_qwen import PHOTO, SQUARE, STREET_VIEW, picture
from benchmarks.replay import ReplayAuditor, seconds_a_frame
from egarsa.feedback import Feedback
from egarsa.model.hub import resolve_profile
from egarsa.model.local.hardware import inspect_machine
from egarsa.model.local.loader import load_model

MIB = 2**20
# What is free on cards that Windows also draws on. The two larger ones read several prompts in a pass.
FREE_MIB = {"within_24_gb": 23_471, "within_16_gb": 15_283, "within_12_gb": 11_195, "within_8_gb": 7_099}
FRAMES = {"square": (SQUARE, 4), "photo": (PHOTO, 20), "street_view": (STREET_VIEW, 28)}


def free_bytes(device: str) -> int:
    return inspect_machine(device).free_gpu


def whole_run(model: Path, device: str) -> dict[str, float]:
    """Loads the model and audits images of each size. The times include the vision tower."""
    auditor = ReplayAuditor(load_model(resolve_profile(str(model)), inspect_machine(device), Feedback()), Feedback())
    figures, batch_size = {}, auditor.batch_size
    for name, (size, count) in FRAMES.items():
        figures[f"{name}_seconds_a_frame"] = seconds_a_frame(auditor, [picture(size)] * count)[1]
    # An auditor that runs out of memory goes on with fewer frames at a time.
    figures["ran_out_of_memory"] = auditor.batch_size != batch_size
    return figures | {"torch_peak_mib": torch.cuda.max_memory_reserved(device) / MIB}


def measure_within(free_mib: int, model: Path, device: str) -> dict[str, float]:
    """The peak is the driver's figure, so it counts CUDA's own libraries and graphs too."""
    # This gives back what this process still holds from its own runs.
    free_bytes(device)
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        # The child's CUDA context is made first, as it is before any program reads the free memory.
        surplus = child.submit(free_bytes, device).result() - free_mib * MIB
        ballast = torch.empty(surplus, dtype=torch.uint8, device=device)
        run, free = child.submit(whole_run, model, device), [torch.cuda.mem_get_info(device)[0]]
        while wait([run], timeout=0.02).not_done:
            free.append(torch.cuda.mem_get_info(device)[0])
    del ballast
    torch.cuda.empty_cache()
    return run.result() | {"free_mib": free[0] / MIB, "peak_mib": (free[0] - min(free)) / MIB}
