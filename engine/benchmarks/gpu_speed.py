"""The default model's speed and memory, with no download: its dimensions, NF4 and LoRA, but random weights.

Random weights write nonsense, so each row replays an invented audit. The passes are the real ones.
"""

import argparse
import itertools
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from PIL import Image

from benchmarks.random_qwen import SIZES, invented_audit, save_model
from egarsa.audit.answer import Answer
from egarsa.audit.schema import Form
from egarsa.errors import Stopped
from egarsa.feedback import Feedback
from egarsa.model.decoding import Rules, Writing
from egarsa.model.hardware import cap_allocator
from egarsa.model.hub import resolve_profile
from egarsa.model.loading import LoadedModel, load_model
from egarsa.model.local import LocalAuditor

GIB = 2**30
CAPS_GIB = (12, 8)
# What CUDA itself holds of a card, outside torch's allocator.
CONTEXT_BYTES = 0.4 * GIB


class Replay(Writing):
    script: list[int]

    def choose(self, logits: torch.Tensor, best: float, token: int) -> int:
        return super().choose(logits, best, token if self.done else self.script[len(self.tokens)])


class ReplayRules(Rules):
    seeds: Iterator[int]

    def begin(self) -> Writing:
        writing = Replay(self)
        writing.script = self.tokenizer.encode(invented_audit(next(self.seeds)), add_special_tokens=False)
        return writing


class ReplayAuditor(LocalAuditor):
    def rules(self, form: Form) -> Rules:
        rules = ReplayRules(**vars(super().rules(form)))
        rules.seeds = itertools.count(1000)
        return rules


def timed(loaded: LoadedModel, work: Callable[[], list[Answer]]) -> dict[str, float | None]:
    gpu = loaded.machine.on_gpu
    if gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    answers = work()
    seconds = time.perf_counter() - started
    if faults := [answer.fault for answer in answers if answer.fault]:
        raise SystemExit(f"A replay failed: {faults[0]}")
    return {
        "frames_a_second": round(len(answers) / seconds, 4),
        "tokens_a_frame": sum(answer.tokens for answer in answers) / len(answers),
        "peak_gib": round((torch.cuda.max_memory_reserved() + CONTEXT_BYTES) / GIB, 2) if gpu else None,
    }


def measure(loaded: LoadedModel, frames: int) -> dict[str, object]:
    image, auditor = Image.effect_noise((640, 640), 60).convert("RGB"), ReplayAuditor(loaded, Feedback())
    rules = auditor.rules(Form.FULL)
    baseline = timed(loaded, lambda: [answer for _ in range(2) for answer in auditor.generate([image], rules)])
    ours = timed(loaded, lambda: auditor.audit([image] * frames))
    figures: dict[str, object] = {
        "weights": "random",
        "model": loaded.profile.name,
        "device": torch.cuda.get_device_name() if loaded.machine.on_gpu else "cpu",
        "precision": loaded.provenance.precision,
        "baseline": baseline,
        "ours": ours | {"rows": auditor.batch_size},
        "speedup": round((ours["frames_a_second"] or 0) / (baseline["frames_a_second"] or 1), 2),
    }
    for cap in (cap for cap in CAPS_GIB if cap * GIB < loaded.machine.total_gpu):
        capped = replace(loaded, machine=replace(loaded.machine, free_gpu=int(cap * GIB - CONTEXT_BYTES)))
        cap_allocator(capped.machine)
        small = ReplayAuditor(capped, Feedback())
        try:
            count = min(frames, 3 * small.batch_size)
            figures[f"within_{cap}_gib"] = timed(capped, partial(small.audit, [image] * count)) | {
                "rows": small.batch_size
            }
        except Stopped as stop:
            figures[f"within_{cap}_gib"] = str(stop)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--size", choices=SIZES, help="default: 8b on a GPU, which needs 18 GB of disk, and else tiny")
    parser.add_argument("--frames", type=int, default=128)
    parser.add_argument("--output", type=Path, default=Path("build", "bench-gpu.json"))
    given = parser.parse_args()
    given.output.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=given.output.parent) as folder:
        save_model(Path(folder), given.size or ("tiny" if given.device == "cpu" else "8b"))
        figures = json.dumps(
            measure(load_model(resolve_profile(folder), given.device, Feedback()), given.frames), indent=1
        )
    given.output.write_text(figures)
    print(figures)


if __name__ == "__main__":
    main()
