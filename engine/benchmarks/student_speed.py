"""The default model at its real size, with NF4, LoRA and random weights, beside llama.cpp on the same lengths.

Both sides are timed without the vision tower, whose own time is given apart.
"""

import argparse
import gc
import json
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import torch
from PIL import Image

from benchmarks.llama_peer import save_gguf, time_peer
from benchmarks.random_qwen import SIZES, save_model
from benchmarks.replay import ReplayAuditor
from egarsa.audit.answer import Answer
from egarsa.audit.schema import Form
from egarsa.feedback import Feedback
from egarsa.model.hub import resolve_profile
from egarsa.model.local.hardware import Machine, inspect_machine
from egarsa.model.local.loader import LoadedModel, load_model

MIB = 2**20
# What is free on a 12 GB card, and on an 8 GB one that Windows also draws on.
FREE_MIB = {"within_12_gb": 11_195, "within_8_gb": 7_099}
# Street View's size, and that of a phone's photo once it is capped.
STREET_VIEW, PHOTO = (640, 640), (1024, 768)

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def picture(size: tuple[int, int]) -> Image.Image:
    return Image.effect_noise(size, 60).convert("RGB")


def seconds_a_frame(work: Callable[[], list[Answer]]) -> tuple[list[Answer], float]:
    answers, seconds = timed(work)
    if faults := [answer.fault for answer in answers if answer.fault]:
        raise SystemExit(f"A replay failed: {faults[0]}")
    return answers, seconds / len(answers)


def measure_ours(loaded: LoadedModel, frames: int, folder: Path) -> dict[str, Any]:
    auditor, image = ReplayAuditor(loaded, Feedback(), vision_cache=folder / "vision"), picture(STREET_VIEW)
    inputs, vision_s = timed(lambda: auditor.inputs([image], Form.FULL))
    answers, seconds = seconds_a_frame(lambda: auditor.audit([image] * frames))
    figures = {
        "precision": loaded.provenance.precision,
        "frames": frames,
        "prompt_tokens": inputs["input_ids"].shape[1],
        "answer_tokens": round(fmean(answer.tokens for answer in answers)),
        "vision_seconds_a_frame": vision_s,
        "seconds_a_frame": seconds,
    }
    if loaded.machine.on_gpu:
        figures["generate_seconds_a_frame"] = seconds_a_frame(lambda: auditor.generate([image]))[1]
    return figures


def measure_capped(model: Path, machine: Machine, free_mib: int) -> dict[str, float]:
    """A whole run with the vision tower, from loading on, as if the card had only so much free."""
    torch.cuda.reset_peak_memory_stats()
    loaded = load_model(resolve_profile(str(model)), replace(machine, free_gpu=free_mib * MIB), Feedback())
    auditor = ReplayAuditor(loaded, Feedback())
    _, seconds = seconds_a_frame(lambda: auditor.audit([picture(PHOTO)] * 12))
    return {"seconds_a_frame": seconds, "peak_mib": torch.cuda.max_memory_reserved() / MIB}


def measure(folder: Path, size: str, device: str, frames: int) -> tuple[dict[str, Any], Any]:
    """Returns our figures, and the language model's configuration."""
    model = folder / "model"
    save_model(model, size)

    def load() -> LoadedModel:
        return load_model(resolve_profile(str(model)), inspect_machine(device), Feedback())

    first_load_s = timed(load)[1]
    gc.collect()
    loaded, load_s = timed(load)
    figures = {"weights": "random", "size": size, "device": device, "first_load_s": first_load_s, "load_s": load_s}
    figures |= measure_ours(loaded, frames, folder)
    config = loaded.model.config.get_text_config()
    del loaded
    gc.collect()
    for name, free_mib in FREE_MIB.items():
        if free_mib * MIB < (machine := inspect_machine(device)).free_gpu:
            figures[name] = measure_capped(model, machine, free_mib)
    return figures, config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--size", choices=SIZES, default="8b", help="8b needs 30 GB of disk")
    parser.add_argument("--frames", type=int, help="default: 32 on a CPU, and 64 on a GPU")
    parser.add_argument("--keep", action="store_true", help="leave the models in build/student")
    given = parser.parse_args()
    frames, folder = given.frames or (32 if given.device == "cpu" else 64), Path("build", "student").resolve()
    shutil.rmtree(folder, ignore_errors=True)
    os.environ["EGARSA_CACHE"] = str(folder / "cache")

    figures, config = measure(folder, given.size, given.device, frames)
    output = Path("build", "bench-student.json")
    output.write_text(json.dumps(figures, indent=1))
    save_gguf(folder / "peer.gguf", config)
    lengths = figures["prompt_tokens"], figures["answer_tokens"]
    peer = time_peer(folder / "peer.gguf", frames, *lengths, torch.get_num_threads())
    figures |= {"peer_parts": peer, "peer_seconds_a_frame": sum(peer.values())}
    figures["speedup"] = figures["peer_seconds_a_frame"] / figures["seconds_a_frame"]
    output.write_text(json.dumps(figures, indent=1))
    print(output.read_text())
    if not given.keep:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
