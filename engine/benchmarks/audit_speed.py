"""Our decoding loop against transformers' `generate`, on the same frames, model and precision."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import torch
from PIL import Image

from egarsa.audit.answer import Answer
from egarsa.audit.schema import Form
from egarsa.audit.vocabulary import LEVELS
from egarsa.feedback import Feedback
from egarsa.imagery.panorama import cut_view
from egarsa.io.images import open_upright
from egarsa.model.factory import open_auditor
from egarsa.model.local.auditor import LocalAuditor
from egarsa.model.options import ModelOptions
from scenes.drawing import draw
from scenes.scene import random_scene

ROOT = Path(__file__).parents[2]


def findings(answer: Answer) -> object:
    return answer.audit and (answer.audit.overall_risk_level, {hazard.category for hazard in answer.audit.hazards})


def measure(auditor: LocalAuditor, images: list[Image.Image], batch_sizes: list[int]) -> dict[str, object]:
    seconds = {}

    def timed(name: str, work: Callable[[], list[Answer]]) -> list[Answer]:
        started = time.perf_counter()
        answers = work()
        seconds[name] = (time.perf_counter() - started) / len(images)
        print(f"{name}: {seconds[name]:.2f} s a frame", flush=True)
        return answers

    def generate(size: int) -> list[Answer]:
        return [a for start in range(0, len(images), size) for a in auditor.generate(images[start : start + size])]

    @torch.no_grad()
    def prefill() -> list[Answer]:
        for image in images:
            float(auditor.loaded.model(**auditor.inputs([image], Form.FULL), logits_to_keep=1).logits.max())
        return []

    timed("floor", prefill)
    # With no audit yet to draft from, as in a user's first minutes.
    ours = timed("ours", lambda: auditor.audit(images))
    baseline = timed("baseline", lambda: generate(1))
    for size in batch_sizes:
        timed(f"generate {size}", lambda size=size: generate(size))  # type: ignore[misc]
    pairs = list(zip(ours, baseline, strict=True))
    return {
        "model": auditor.provenance.model,
        "precision": auditor.provenance.precision,
        "threads": torch.get_num_threads(),
        "frames": len(images),
        "valid_audits": sum(answer.audit is not None for answer in baseline),
        "tokens_a_frame": sum(answer.tokens for answer in baseline) / len(images),
        "seconds_a_frame": {name: round(value, 2) for name, value in seconds.items()},
        "speedup": round(seconds["baseline"] / seconds["ours"], 2),
        "speedup_over_batched": round(min(seconds[f"generate {size}"] for size in batch_sizes) / seconds["ours"], 2),
        "agreement": sum(findings(one) == findings(other) for one, other in pairs) / len(pairs),
        "same_text": sum(one.text == other.text for one, other in pairs) / len(pairs),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=str(ROOT / "resources" / "sample-student"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--panoramas", type=Path, help="a folder of 360° photos, in place of drawings")
    parser.add_argument("--frames", type=int, default=32)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[8, 16, 32])
    parser.add_argument("--output", type=Path, default=ROOT / "build" / "bench.json")
    given = parser.parse_args()
    if given.panoramas:
        files = sorted(given.panoramas.iterdir())[: given.frames]
        images = [cut_view(open_upright(file), 0, 512) for file in files]
    else:
        images = [draw(random_scene(f"benchmark {index}", LEVELS[index % 3])) for index in range(given.frames)]
    auditor = open_auditor(ModelOptions(given.model, given.device), Feedback())
    assert isinstance(auditor, LocalAuditor)
    figures = json.dumps(measure(auditor, images, given.batch_sizes), indent=1)
    given.output.parent.mkdir(exist_ok=True)
    given.output.write_text(figures)
    print(figures)


if __name__ == "__main__":
    main()
