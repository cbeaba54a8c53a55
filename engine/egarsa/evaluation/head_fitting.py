"""Fitting a head by ridge regression, and judging it on whole locations that it did not see."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, cross_val_predict

from egarsa.audit.head import Head
from egarsa.audit.vocabulary import LEVELS, Risk
from egarsa.errors import InputError
from egarsa.evaluation.bootstrap import FEWEST_LOCATIONS, Estimate, estimate
from egarsa.evaluation.metrics import Floats, kappa, risk_cells, risk_metrics

FOLDS, FEWEST_EXAMPLES = 5, 30
# The ridge's penalties that are tried, for each input.
PENALTIES = (0.3, 3, 30)


@dataclass(frozen=True)
class Example:
    name: str
    location: str
    inputs: list[float]
    truth: Risk
    # The model's own rating, if it gave one.
    said: Risk | None


@dataclass(frozen=True)
class Fitted:
    """A head, with its QWK and the model's own on examples that were held out."""

    head: Head
    examples: int
    before: Estimate
    after: Estimate
    gain: Estimate

    @property
    def is_better(self) -> bool:
        # The folds share their examples, which the intervals miss. Chance alone gives a QWK of about 1.2 / √n.
        is_real = (self.after.value or 0) > 3 / self.examples**0.5
        return is_real and min(self.gain.low or 0, self.after.low or 0) > 0

    def __str__(self) -> str:
        return (
            f"On {self.examples:,} examples, with whole locations held out, QWK is {self.before} for the model alone "
            f"and {self.after} with the head. The gain is {self.gain}."
        )


def fit_head(examples: Sequence[Example]) -> Fitted:
    truths, locations = [own.truth for own in examples], [own.location.casefold() for own in examples]
    if len(examples) < FEWEST_EXAMPLES or len(set(locations)) < FEWEST_LOCATIONS or len(set(truths)) < 2:
        raise InputError(
            f"Learning needs {FEWEST_EXAMPLES} rated photos or more, from {FEWEST_LOCATIONS} locations, at two "
            f"levels of risk. These are {len(examples)}, from {len(set(locations))}, at {len(set(truths))}."
        )
    inputs, levels = np.array([own.inputs for own in examples]), np.array([truth.rank for truth in truths])
    # An input that hardly varies here must not get a huge weight.
    scales = np.maximum(inputs.std(axis=0), max(0.1 * inputs.std(axis=0).mean(), 1e-6))
    ridges = [Ridge(penalty * inputs.shape[1]) for penalty in PENALTIES]
    held_out = [
        cross_val_predict(ridge, inputs / scales, levels, groups=locations, cv=GroupKFold(FOLDS)) for ridge in ridges
    ]
    cells = [
        risk_cells(truths, [LEVELS[level] for level in _limits(own, levels).searchsorted(own)]) for own in held_out
    ]
    best = int(np.nan_to_num([kappa(own.sum(axis=0), 2) for own in cells]).argmax())
    ridge, limits = ridges[best].fit(inputs / scales, levels), _limits(held_out[best], levels)
    low, high = limits - ridge.intercept_
    head = Head(
        weights=(ridge.coef_ / scales).tolist(),
        limits=(low, high),
        slope=_slope(held_out[best], levels),
        learned_from=[own.name for own in examples],
    )
    alone = risk_cells(truths, [own.said for own in examples])
    pairs = ((alone, None), (cells[best], None), (cells[best], alone))
    return Fitted(head, len(examples), *(estimate(risk_metrics, own, other, locations)["qwk"] for own, other in pairs))


def _limits(values: Floats, levels: np.ndarray) -> Floats:
    """Ridge shrinks towards the middle, so the limits are put where each level keeps its share of the examples."""
    shares = np.array([(levels < 1).mean(), (levels < 2).mean()])
    return np.quantile(values, shares) + np.select([shares == 0, shares == 1], [-3, 3], 0)


def _slope(values: Floats, levels: np.ndarray) -> float:
    spread = max(float(values.std()), 1e-6)
    is_worse = levels > min(np.median(levels), levels.max() - 1)
    return max(float(LogisticRegression().fit(values[:, None] / spread, is_worse).coef_[0, 0]), 0.1) / spread
