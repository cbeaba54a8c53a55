import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk

from egarsa.audit.vocabulary import LEVELS, Category
from egarsa.evaluation.bootstrap import Estimate, estimate
from egarsa.evaluation.metrics import hazard_cells, hazard_metrics, qwk, risk_cells, risk_metrics

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:sklearn", "ignore::UserWarning:sklearn")
ranks = st.integers(0, 2)
categories = st.sets(st.sampled_from(Category), max_size=5)
SCORES = ("precision", "recall", "f1")


def cells(truths, said):
    return risk_cells([LEVELS[i] for i in truths], [LEVELS[i] for i in said])


@given(st.lists(st.tuples(ranks, ranks), min_size=1, max_size=40))
def test_risk_metrics_match_scikit_learn(pairs):
    truths, said = np.array(pairs).T
    ours = risk_metrics(cells(truths, said).sum(axis=0))
    for name, weights in (("qwk", "quadratic"), ("linear_kappa", "linear")):
        assert ours[name] == pytest.approx(
            sk.cohen_kappa_score(truths, said, labels=[0, 1, 2], weights=weights), nan_ok=True
        )
    assert ours["accuracy"] == pytest.approx(sk.accuracy_score(truths, said))
    assert ours["within_one"] == pytest.approx(np.mean(abs(truths - said) <= 1))
    macro = sk.precision_recall_fscore_support(truths, said, average="macro", zero_division=0)
    assert [ours[f"macro_{score}"] for score in SCORES] == pytest.approx(macro[:3])
    each = sk.precision_recall_fscore_support(truths, said, zero_division=0)
    for column, rank in enumerate(np.unique(pairs)):
        assert [ours[f"{LEVELS[rank]}.{s}"] for s in SCORES] == pytest.approx([values[column] for values in each[:3]])


@given(st.lists(st.tuples(categories.filter(bool), categories), min_size=1, max_size=30))
def test_hazard_metrics_match_scikit_learn(pairs):
    truths, said = zip(*pairs, strict=True)
    ours = hazard_metrics(hazard_cells(truths, said).sum(axis=0))
    true, predicted = (np.array([[c in row for c in Category] for row in rows]) for rows in (truths, said))
    occurring = np.flatnonzero((true | predicted).any(axis=0))
    for mean in ("micro", "macro"):
        theirs = sk.precision_recall_fscore_support(true, predicted, labels=occurring, average=mean, zero_division=0)
        assert [ours[f"{mean}_{score}"] for score in SCORES] == pytest.approx(theirs[:3])


@given(st.lists(ranks, min_size=3, max_size=20).filter(lambda r: len(set(r)) > 1), st.data())
def test_a_missing_answer_always_costs(truths, data):
    levels = [LEVELS[i] for i in truths]
    said = list(levels)
    said[data.draw(st.integers(0, len(said) - 1))] = None
    scores = risk_metrics(risk_cells(levels, said).sum(axis=0))
    assert qwk(levels, said) < 1 and scores["macro_recall"] < 1
    assert scores["accuracy"] == scores["within_one"] == pytest.approx(1 - 1 / len(said))


@given(st.lists(st.tuples(ranks, ranks, st.booleans()), min_size=1, max_size=30))
def test_silence_never_beats_an_answer(rows):
    rows += [(0, 0, False)] + [(2, 2, False)] * 30
    truths = [LEVELS[truth] for truth, _, _ in rows]
    with_gaps = [None if silent else LEVELS[said] for _, said, silent in rows]
    assert qwk(truths, with_gaps) <= qwk(truths, [LEVELS[said] for _, said, _ in rows]) + 1e-12


def test_silence_on_the_mediums_earns_nothing():
    low, medium, high = LEVELS
    truths = [low] * 5 + [medium] * 135 + [high] * 205
    assert qwk(truths, [None if truth is medium else high for truth in truths]) == pytest.approx(0)


def test_intervals_match_scipys_bootstrap():
    rng = np.random.default_rng(1)
    truths = rng.integers(0, 3, 150)
    said = np.where(rng.random(150) < 0.6, truths, rng.integers(0, 3, 150))
    ours = estimate(risk_metrics, cells(truths, said))["qwk"]
    theirs = stats.bootstrap(
        (truths, said),
        lambda a, b: sk.cohen_kappa_score(a, b, weights="quadratic"),
        paired=True,
        n_resamples=1000,
        method="percentile",
        rng=rng,
    )
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs.confidence_interval), abs=0.02)


def test_differences_are_paired():
    same = cells([0, 1, 2, 2, 1, 0], [0, 2, 2, 1, 1, 1])
    assert estimate(risk_metrics, same, minus=same)["accuracy"].model_dump() == {"value": 0, "low": 0, "high": 0}


def test_a_value_that_rounds_to_zero_has_no_sign():
    assert str(Estimate(value=-0.0003, low=-0.1916, high=0.1931)) == "0.000 [-0.192, 0.193]"
