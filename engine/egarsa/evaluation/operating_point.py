"""The operating point δ: offsets to the risk logits that maximise QWK on validation."""

from collections.abc import Sequence

import numpy as np

from egarsa.audit.vocabulary import PerLevel
from egarsa.dataset.records import Record
from egarsa.errors import InputError
from egarsa.evaluation.metrics import kappa, risk_cells
from egarsa.evaluation.predictions import Prediction
from egarsa.evaluation.scoring import risk_labels

# Only differences between offsets matter, so Medium's is 0 and the other two are searched.
GRID = np.round(np.arange(-80, 81) / 10, 1)


def fit_offsets(validation: Sequence[Record], predictions: dict[str, Prediction]) -> PerLevel:
    """Among equally good offsets, the smallest."""
    truths, rows, unanswered = [], [], []
    for record, truth in risk_labels(validation):
        said = predictions.get(record.record_id)
        if said and said.overall_risk_level and said.risk_logits:
            truths.append(truth.rank)
            rows.append(said.risk_logits)
        else:
            unanswered.append(truth)
    if len(set(truths)) < 2:
        raise InputError(
            "Fitting δ needs predictions with risk logits, for validation records of two levels or more. "
            "Make them with `egarsa predict --split val`."
        )
    logits, cell_of_truth = np.array(rows), 4 * np.array(truths)
    candidates = sorted(((low, 0.0, high) for low in GRID.tolist() for high in GRID.tolist()), key=np.linalg.norm)
    # Reversed, so that a tie goes to the worse level as it does in an audit.
    chosen = (2 - (logits + offsets)[:, ::-1].argmax(axis=1) for offsets in candidates)
    confusions = np.array([np.bincount(cell_of_truth + levels, minlength=12) for levels in chosen])
    missed = risk_cells(unanswered, [None] * len(unanswered)).sum(axis=0)
    return candidates[int(kappa(confusions.reshape(-1, 3, 4) + missed, 2).round(12).argmax())]
