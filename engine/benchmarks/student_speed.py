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
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import torch

from benchmarks.llama_peer import save_gguf, time_peer
from benchmarks.random_qwen import SIZES, STREET_VIEW, picture, save_model
from benchmarks.replay import ReplayAuditor, seconds_a_frame
from benchmarks.small_card import FREE_MIB, MIB, measure_within
from egarsa.audit.schema import Form
from egarsa.feedback import Feedback
from egarsa.model.hub import resolve_profile
from egarsa.model.local.hardware import inspect_machine
from egarsa.model.local.loader import LoadedModel, load_model

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def measure_ours(loaded: LoadedModel, frames: int, folder: Path) -> dict[str, Any]:
    auditor, image = ReplayAuditor(loaded, Feedback(), vision_cache=folder / "vision"), picture(STREET_VIEW)
    if loaded.machine.on_gpu:
        # This loads the kernels and captures the graphs. The peer also warms up before it is timed.
        auditor.audit([picture(STREET_VIEW)])
    inputs, vision_s = timed(lambda: auditor.inputs([image], Form.FULL))
    answers, seconds = seconds_a_frame(auditor, [image] * frames)
    return {
        "precision": loaded.provenance.precision,
        "frames": frames,
        "prompt_tokens": inputs["input_ids"].shape[1],
        "answer_tokens": round(fmean(answer.tokens for answer in answers)),
        "vision_seconds_a_frame": vision_s,
        "seconds_a_frame": seconds,
    }


def measure_generate(model: Path, device: str, answer_tokens: int) -> float:
    """Seconds for a frame of that length in transformers' own loop, with the model as transformers and PEFT run it."""
    loaded = load_model(resolve_profile(str(model)), inspect_machine(device), Feedback(), training=True)
    inputs = ReplayAuditor(loaded, Feedback()).inputs([picture(STREET_VIEW)], Form.FULL)

    def generate() -> None:
        loaded.model.generate(**inputs, min_new_tokens=answer_tokens, max_new_tokens=answer_tokens).cpu()

    # The first frame is not timed, since kernels are chosen and loaded for each new length.
    generate()
    return timed(generate)[1]


def measure(folder: Path, size: str, device: str, frames: int) -> tuple[dict[str, Any], Any]:
    """Returns our figures, and the language model's configuration."""
    model = folder / "model"
    save_model(model, size)

    def load() -> LoadedModel:
        return load_model(resolve_profile(str(model)), inspect_machine(device), Feedback())

    first_load_s = timed(load)[1]
    gc.collect()
    loaded, load_s = timed(load)
    figures: dict[str, Any] = {"weights": "random", "size": size, "device": device}
    figures |= {"first_load_s": first_load_s, "load_s": load_s}
    figures |= measure_ours(loaded, frames, folder)
    config = loaded.model.config.get_text_config()
    del loaded
    gc.collect()
    if device != "cpu":
        figures["gpu"] = torch.cuda.get_device_name(device)
        figures["generate_seconds_a_frame"] = measure_generate(model, device, figures["answer_tokens"])
        for name, free_mib in FREE_MIB.items():
            if free_mib * MIB < inspect_machine(device).free_gpu:
                figures[name] = measure_within(free_mib, model, device)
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
    peer = time_peer(folder / "peer.gguf", frames, *lengths, torch.get_num_threads(), given.device != "cpu")
    figures |= {"peer_parts": peer, "peer_seconds_a_frame": sum(peer.values())}
    figures["speedup"] = figures["peer_seconds_a_frame"] / figures["seconds_a_frame"]
    output.write_text(json.dumps(figures, indent=1))
    print(output.read_text())
    if not given.keep:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
