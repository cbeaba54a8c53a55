"""The ranking on simulated districts with known truth, and its speed. Writes `build/bench-priority.json`."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

from district.before_after import change_trial
from district.results_file import simulate
from district.trials import DISTRICTS, review_trial, trial
from egarsa import pipeline
from egarsa.feedback import Feedback
from egarsa.results.opening import writing
from egarsa.results.store.schema import FrameRow, Settings
from tools.package import ROOT


def means(trials: list[dict[str, float]]) -> dict[str, str]:
    """Each figure is a mean over the seeds, with its standard error."""
    values = {key: [float(own[key]) for own in trials] for key in trials[0]}
    return {key: f"{fmean(own):.4f} ± {stdev(own) / len(own) ** 0.5:.4f}" for key, own in values.items()}


def quality(count: int) -> dict[str, Any]:
    seeds = range(1000, 1000 + count)
    figures = {name: means([trial(name, seed) for seed in seeds]) for name in DISTRICTS}
    # The gain is small, and so takes more districts to show.
    figures["100 reviews"] = means([review_trial(seed) for seed in range(1000, 1000 + 10 * count)])
    with tempfile.TemporaryDirectory() as folder:
        for fall in (2, 0):
            figures[f"works lower the risk by {fall}"] = means(
                [change_trial(Path(folder), seed, fall) for seed in seeds[:10]]
            )
    return figures


def speed(frames: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "audit.gpkg")
        simulate(path, km=frames / 20, gaps=0)
        with writing(path, Feedback()) as file, file.transaction():
            frame_ids = file.column(FrameRow, "frame_id")[:: frames // 5][:5]
            file.change(Settings, {"process": None})
        started = time.perf_counter()
        pipeline.rank(path)
        figures, in_python, as_command = {"fit_and_rank_s": time.perf_counter() - started}, [], []
        for frame_id in frame_ids[: 5 if frames < 100_000 else 1]:
            started = time.perf_counter()
            pipeline.review(path, frame_id, "Low")
            in_python.append(time.perf_counter() - started)
            command = [sys.executable, "-m", "egarsa", "review", str(path), frame_id, "--risk=High"]
            subprocess.run(command, check=True, capture_output=True)
            as_command.append(time.perf_counter() - started - in_python[-1])
    figures |= {"review_s": median(in_python), "review_command_s": median(as_command)}
    return {name: round(seconds, 2) for name, seconds in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--frames", type=int, nargs="*", default=[20_000, 300_000])
    given = parser.parse_args()
    figures = quality(given.seeds) | {f"{frames:,} frames": speed(frames) for frames in given.frames}
    (ROOT / "build").mkdir(exist_ok=True)
    (ROOT / "build" / "bench-priority.json").write_text(json.dumps(figures, indent=1, ensure_ascii=False), "utf-8")
    print(json.dumps(figures, indent=1, ensure_ascii=False))


if __name__ == "__main__":
    main()
