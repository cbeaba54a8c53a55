"""A training run's curves."""

from pathlib import Path

from matplotlib.figure import Figure

from egarsa.dataset.records import Task


def plot_curves(history: list[dict[str, float]], path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    losses, validation = figure.subplots(1, 2, sharex=True)
    series = [(losses, f"{task}_loss", str(task), "-") for task in Task] + [
        (validation, "eval_qwk", "risk QWK", "o-"),
        (validation, "eval_hazard_f1", "hazard micro-F1", "s-"),
    ]
    for axes, key, label, style in series:
        if points := [(entry["step"], entry[key]) for entry in history if key in entry]:
            axes.plot(*zip(*points, strict=True), style, label=label)
    losses.set(title="Training cross-entropy by task", xlabel="Step", yscale="log")
    validation.set(title="Validation", xlabel="Step")
    for axes in (losses, validation):
        if axes.lines:
            axes.legend()
    figure.savefig(path, dpi=110)
