"""An evaluation as a person reads it."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.figure import Figure

from egarsa.audit.vocabulary import LEVELS, Category
from egarsa.evaluation.scoring import Difference, Estimates, Evaluation, Scores
from egarsa.io.html_report import Table

RISK = {
    "qwk": "Quadratic weighted κ (QWK)",
    "linear_kappa": "Linear κ",
    "macro_f1": "Macro F1",
    "accuracy": "Accuracy",
    "within_one": "Within one level",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
}
HAZARDS = {
    f"{mean}_{score.lower()}": f"Hazard {mean} {score}"
    for mean in ("micro", "macro")
    for score in ("F1", "precision", "recall")
}
RELIABILITY = {
    "answered": "Gave a risk level",
    "risk_token": "Reached a risk token",  # nosec B105 - not a password
    "text_matches_logits": "Written risk matches the logits",
    "counting_rule": "Risk matches the counting rule on its own hazards",
    "overruled": "Tokens forced by the grammar",
}
# A tier with this share of one level has little for QWK to measure.
SKEWED = 0.8


def summary(models: list[Evaluation], differences: list[Difference]) -> list[Table]:
    about = [
        [
            model.name,
            (model.provenance.caveat if model.provenance else "The file does not say which model made it.")
            + (f" Scored with the offsets δ = {model.offsets}." if model.offsets else ""),
        ]
        for model in models
    ]
    names = [model.name for model in models]
    tables = [Table("Models", ["Predictions", "From"], about), _headline("All records", names, models)]
    if differences:
        columns = [[*_column(RISK, d.risk), *_column(HAZARDS, d.hazards)] for d in differences]
        tables.append(
            Table(
                f"How far {names[0]} is ahead",
                ["", *(f"of {difference.minus}" for difference in differences)],
                _rows([*RISK.values(), *HAZARDS.values()], columns),
                "Both are scored on the same resamples. An interval that includes 0 shows no clear difference.",
            )
        )
    reliability = _rows(list(RELIABILITY.values()), [_column(RELIABILITY, m.reliability) for m in models])
    return [*tables, Table("Reliability", ["Share", *names], reliability)]


def details(models: list[Evaluation]) -> list[Table | Figure]:
    names = [model.name for model in models]
    parts: list[Table | Figure] = [_confusions(models)]
    if len(models[0].tiers) > 1:
        parts += [_headline(f"Tier {tier}", names, [m.tiers[tier] for m in models]) for tier in models[0].tiers]
    for model in models:
        classes = [(f"{level} risk", level, model.risk) for level in LEVELS]
        rows = [
            [label, *_column([f"{key}.{score}" for score in ("precision", "recall", "f1")], scores)]
            for label, key, scores in [*classes, *((c.label, c, model.hazards) for c in Category)]
        ]
        note = "n/a marks a class that is neither in the labels nor in the predictions."
        parts.append(Table(f"{model.name} by class", ["", "Precision", "Recall", "F1"], rows, note))
    return parts


def _headline(title: str, names: list[str], scores: Sequence[Scores]) -> Table:
    first = scores[0]
    columns = [[*_column(RISK, s.risk), *_column(HAZARDS, s.hazards), str(s.missing)] for s in scores]
    columns.append([*_column(RISK, first.baseline), *[""] * (len(HAZARDS) + 1)])
    note = (
        f"{first.n} records; brackets hold 95% bootstrap intervals. QWK is 1 for full agreement and 0 for "
        "chance. A missing answer counts as wrong, and in κ as whichever level scores worst."
    )
    if max(map(sum, first.confusion)) >= SKEWED * first.n > 0:
        note += f" Most of these records are {first.baseline_level}, so QWK says little here."
    labels = [*RISK.values(), *HAZARDS.values(), "Missing answers"]
    return Table(title, ["", *names, f"Always {first.baseline_level}"], _rows(labels, columns), note)


def _column(keys: Iterable[str], estimates: Estimates) -> list[str]:
    return [str(estimates.get(key, "n/a")) for key in keys]


def _rows(labels: list[str], columns: list[list[str]]) -> list[list[str]]:
    return [list(row) for row in zip(labels, *columns, strict=True)]


def _confusions(models: list[Evaluation]) -> Figure:
    figure = Figure(figsize=(4 * len(models), 3.4), layout="constrained")
    figure.suptitle("Confusion matrices")
    for axes, model in zip(figure.subplots(1, len(models), squeeze=False)[0], models, strict=True):
        counts = np.array(model.confusion)
        shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour)
        axes.set_xticks(range(4), [*LEVELS, "None"])
        axes.set_yticks(range(3), LEVELS)
        axes.set(xlabel="Predicted", ylabel="True")
        axes.set_title(model.name, parse_math=False)
    return figure
