"""Risk and hazard metrics from counts. Each takes a stack of counts, so a bootstrap is one call."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from egarsa.audit.vocabulary import LEVELS, Category, Risk

Floats = NDArray[np.float64]
# The column of a confusion matrix that counts records without a prediction.
NO_ANSWER = 3
_STEPS = np.abs(np.subtract.outer(np.arange(3), np.arange(3)))


def risk_cells(truths: Sequence[Risk], predictions: Sequence[Risk | None]) -> Floats:
    """For each record, a 3 × 4 confusion matrix with a single 1: true level by predicted level or none."""
    cells = np.zeros((len(truths), 3, 4))
    for index, (truth, prediction) in enumerate(zip(truths, predictions, strict=True)):
        cells[index, truth.rank, NO_ANSWER if prediction is None else prediction.rank] = 1
    return cells


def hazard_cells(truths: Sequence[set[Category]], predictions: Sequence[set[Category]]) -> Floats:
    """For each record and category: found, wrongly reported, missed."""
    true, said = (
        np.array([[category in row for category in Category] for row in rows], dtype=bool).reshape(-1, len(Category))
        for rows in (truths, predictions)
    )
    return np.stack([true & said, ~true & said, true & ~said], axis=-1).astype(float)


def kappa(confusion: Floats, power: int) -> Floats:
    """Cohen's κ: unweighted for power 0, linear for 1, quadratic (QWK) for 2. NaN where it is undefined.

    Missing answers are filled with the levels that make κ lowest, so that staying silent never beats
    an answer. A fixed stand-in would not do: on skewed labels, "the farthest level" can raise κ.
    """
    # κ is a ratio of linear terms, so its least value has all of a true level's missing answers in one column.
    fills = np.eye(3)[list(product(range(3), repeat=3))]
    scored = confusion[..., None, :, :3] + confusion[..., None, :, NO_ANSWER:] * fills
    total = scored.sum(axis=(-1, -2), keepdims=True)
    expected = scored.sum(axis=-1, keepdims=True) * scored.sum(axis=-2, keepdims=True) / total
    weights = (_STEPS > 0) * _STEPS**power
    disagreement = ratio((weights * scored).sum(axis=(-1, -2)), (weights * expected).sum(axis=(-1, -2)))
    return 1 - np.fmax.reduce(disagreement, axis=-1)


def qwk(truths: Sequence[Risk], predictions: Sequence[Risk | None]) -> float:
    return float(kappa(risk_cells(truths, predictions).sum(axis=0), 2))


def risk_metrics(confusion: Floats) -> dict[str, Floats]:
    total = confusion.sum(axis=(-1, -2))
    answered = confusion[..., :3]
    right = np.diagonal(answered, axis1=-2, axis2=-1)
    return {
        "qwk": kappa(confusion, 2),
        "linear_kappa": kappa(confusion, 1),
        "accuracy": right.sum(axis=-1) / total,
        "within_one": (answered * (_STEPS <= 1)).sum(axis=(-1, -2)) / total,
    } | _class_metrics(right, answered.sum(axis=-2) - right, confusion.sum(axis=-1) - right, LEVELS)


def hazard_metrics(counts: Floats) -> dict[str, Floats]:
    found, extra, missed = np.moveaxis(counts, -1, 0)
    micro = _scores(found.sum(axis=-1), extra.sum(axis=-1), missed.sum(axis=-1))
    return {f"micro_{name}": value for name, value in micro.items()} | _class_metrics(
        found, extra, missed, list(Category)
    )


def ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.full(np.shape(above), np.nan), where=below != 0)


def _scores(found: Floats, extra: Floats, missed: Floats) -> dict[str, Floats]:
    """As scikit-learn has them: 0 where a ratio is empty, and NaN for a class that never occurs."""
    occurs = found + extra + missed > 0
    scores = {
        "precision": ratio(found, found + extra),
        "recall": ratio(found, found + missed),
        "f1": ratio(2 * found, 2 * found + extra + missed),
    }
    return {name: np.where(occurs, np.nan_to_num(value), np.nan) for name, value in scores.items()}


def _class_metrics(found: Floats, extra: Floats, missed: Floats, classes: Sequence[str]) -> dict[str, Floats]:
    metrics = {}
    for name, values in _scores(found, extra, missed).items():
        metrics[f"macro_{name}"] = ratio(np.nansum(values, axis=-1), (~np.isnan(values)).sum(axis=-1))
        metrics |= {f"{label}.{name}": values[..., index] for index, label in enumerate(classes)}
    return metrics
