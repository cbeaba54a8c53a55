"""A few steps of the paper's recipes at the real size, with random weights, invented audits and 1,024-pixel photos."""

import argparse
import gc
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.random_qwen import PHOTO, SIZES, invented_audit, picture, save_model
from egarsa.audit.vocabulary import LEVELS
from egarsa.dataset.records import Record, Task
from egarsa.distill.recipe import read_recipe
from egarsa.distill.train import train
from egarsa.feedback import Feedback
from egarsa.io.jsonl import write_rows
from egarsa.model.profile import GB

RECIPES = Path(__file__).parents[2] / "training"
STEPS, BATCH = 4, 16


class StepClock(Feedback):
    def __init__(self) -> None:
        super().__init__()
        self.times: list[float] = []
        self.peak_bytes = 0

    def progress(self, stage: str, done: int, total: int) -> None:
        if stage == "Training":
            self.times.append(time.perf_counter())
            # This is read before the validation, whose KV cache takes whatever memory is left.
            self.peak_bytes = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0


def write_records(folder: Path) -> Path:
    records = []
    for index, split in enumerate(["train"] * STEPS * BATCH + ["val"] * 3):
        picture(PHOTO).save(folder / f"{index}.jpg")
        audit = json.loads(invented_audit(index)) | {"overall_risk_level": LEVELS[index % 3]}
        where = {"record_id": str(index), "image": f"{index}.jpg", "split": split, "source": "invented"}
        records.append(Record.model_validate(audit | where | {"tasks_available": list(Task)}))
    write_rows(folder / "records.jsonl", records)
    return folder / "records.jsonl"


def measure(name: str, model: Path, records: Path, device: str) -> dict[str, float]:
    recipe, clock = read_recipe(RECIPES / f"{name}.toml"), StepClock()
    recipe.records, recipe.output, recipe.device = records, records.parent / name, device
    recipe.model.base, recipe.training.epochs, recipe.training.batch = str(model), 1, BATCH
    if device != "cpu":
        gc.collect()
        torch.cuda.reset_peak_memory_stats()
    train(recipe, clock)
    figures = {"seconds_a_step": float(np.median(np.diff(clock.times)))}
    figures["first_loss"] = json.loads((recipe.output / "history.json").read_bytes())["log"][0]["loss"]
    return figures | {"peak_gpu_gb": clock.peak_bytes / GB}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", choices=SIZES, default="8b", help="8b needs 25 GB of disk")
    given = parser.parse_args()
    Path("build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir="build") as scratch:
        folder = Path(scratch).resolve()
        os.environ["EGARSA_CACHE"] = str(folder / "cache")
        save_model(folder / "model", given.size)
        records = write_records(folder)
        figures = {name: measure(name, folder / "model", records, given.device) for name in ("paper", "paper-qlora")}
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
