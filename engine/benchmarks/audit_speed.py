"""Seconds a frame for the sample student on this CPU, alone and batched. Writes `build/bench.json`."""

import json
import time
from pathlib import Path

import torch

from egarsa.audit.vocabulary import LEVELS
from egarsa.feedback import Feedback
from egarsa.model.auditor import ModelOptions, open_auditor
from scenes.drawing import draw
from scenes.scene import random_scene

ROOT = Path(__file__).parents[2]
FRAMES = 8


def main() -> None:
    images = [draw(random_scene(f"benchmark {index}", LEVELS[index % 3])) for index in range(FRAMES)]
    auditor = open_auditor(ModelOptions(str(ROOT / "resources" / "sample-student"), "cpu"), Feedback())
    seconds, texts = [], []
    for batch_size in (1, FRAMES):
        auditor.batch_size = batch_size
        started = time.perf_counter()
        texts.append([answer.text for answer in auditor.audit(images)])
        seconds.append((time.perf_counter() - started) / FRAMES)
    figures = {
        "threads": torch.get_num_threads(),
        "seconds_a_frame_alone": round(seconds[0], 2),
        "seconds_a_frame_batched": round(seconds[1], 2),
        "same_answers": sum(alone == batched for alone, batched in zip(*texts, strict=True)) / FRAMES,
    }
    (ROOT / "build").mkdir(exist_ok=True)
    (ROOT / "build" / "bench.json").write_text(json.dumps(figures, indent=1))
    print(figures)


if __name__ == "__main__":
    main()
