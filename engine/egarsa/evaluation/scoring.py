"""Scoring predictions against records: overall, by tier, beside a baseline, and against each other."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from egarsa.audit.answer import Provenance
from egarsa.audit.schema import Form
from egarsa.audit.vocabulary import LEVELS, PerLevel, Risk, counting_rule, likeliest
from egarsa.dataset.records import Record, Task
from egarsa.errors import InputError
from egarsa.evaluation.bootstrap import Estimate, estimate
from egarsa.evaluation.metrics import Floats, hazard_cells, hazard_metrics, ratio, risk_cells, risk_metrics
from egarsa.evaluation.predictions import Prediction

Estimates = dict[str, Estimate]
CHECKS = ("answered", "risk_token", "text_matches_logits", "counting_rule", "overruled")


class Scores(BaseModel):
    # Records with a risk label, and those among them with no usable prediction.
    n: int
    missing: int
    risk: Estimates
    # Rows are the true Low, Medium and High; columns the predicted ones, then no answer.
    confusion: list[list[int]]
    # Always answering the commonest level of these same records.
    baseline_level: Risk | None
    baseline: Estimates
    hazards: Estimates
    reliability: Estimates


class Evaluation(Scores):
    name: str
    provenance: Provenance | None
    offsets: PerLevel | None
    tiers: dict[str, Scores]


class Difference(BaseModel):
    """The first model's metrics less another's."""

    name: str
    minus: str
    risk: Estimates
    hazards: Estimates


class Scorer:
    """One model's predictions. With `offsets`, a risk is read from the shifted logits, not from the text."""

    def __init__(self, name: str, predictions: dict[str, Prediction], offsets: PerLevel | None = None) -> None:
        self.name, self.predictions, self.offsets = name, predictions, offsets

    def prediction(self, record: Record) -> Prediction:
        return self.predictions.get(record.record_id) or Prediction(record_id=record.record_id)

    def risk(self, record: Record) -> Risk | None:
        said = self.prediction(record)
        if not (self.offsets and said.overall_risk_level):
            return said.overall_risk_level
        if not said.risk_logits:
            raise InputError(f"{self.name} has no risk logits for {record.record_id}, so δ cannot be applied.")
        return likeliest(said.risk_logits, self.offsets)

    def risk_cells(self, records: Sequence[Record]) -> Floats:
        rated = risk_labels(records)
        return risk_cells([truth for _, truth in rated], [self.risk(record) for record, _ in rated])

    def hazard_cells(self, records: Sequence[Record]) -> Floats:
        labelled = [record for record in records if Task.HAZARD in record.tasks_available]
        truths = [{hazard.category for hazard in record.hazards or []} for record in labelled]
        return hazard_cells(truths, [self.prediction(record).categories for record in labelled])

    def scores(self, records: Sequence[Record]) -> Scores:
        cells = self.risk_cells(records)
        confusion = cells.sum(axis=0).astype(int)
        truths = [truth for _, truth in risk_labels(records)]
        commonest = max(reversed(LEVELS), key=Counter(truths).__getitem__) if truths else None
        checks = np.array([_checks(record, self.prediction(record)) for record in records], dtype=float)
        rated, with_hazards = _locations(records)
        return Scores(
            n=len(cells),
            missing=confusion[:, -1].sum(),
            risk=estimate(risk_metrics, cells, locations=rated),
            confusion=confusion.tolist(),
            baseline_level=commonest,
            baseline=estimate(risk_metrics, risk_cells(truths, [commonest] * len(truths)), locations=rated),
            hazards=estimate(hazard_metrics, self.hazard_cells(records), locations=with_hazards),
            reliability=estimate(_shares, checks, locations=[record.location for record in records]),
        )

    def evaluate(self, records: Sequence[Record]) -> Evaluation:
        found = [self.predictions[r.record_id] for r in records if r.record_id in self.predictions]
        if not found:
            raise InputError(f"{self.name} has no prediction for any of these records. Check --split.")
        provenance = self._provenance(found)
        tiers = {s: self.scores([r for r in records if r.source == s]) for s in sorted({r.source for r in records})}
        overall = self.scores(records) if len(tiers) > 1 else next(iter(tiers.values()))
        return Evaluation(**dict(overall), name=self.name, provenance=provenance, offsets=self.offsets, tiers=tiers)

    def _provenance(self, found: list[Prediction]) -> Provenance | None:
        """Of the one model that gave these answers. A request that failed was answered by none."""
        models = {
            (min(own.provenance.compatible_keys), own.served_by): own.provenance.model_copy(
                update={"model": own.served_by or own.provenance.model}
            )
            for own in reversed([own for own in found if own.text != ""] or found)
            if own.provenance
        }
        if len(models) > 1:
            names = ", ".join(sorted({own.model for own in models.values()}))
            raise InputError(f"{self.name} mixes the answers of several models or settings ({names}). Predict again.")
        return next(iter(models.values()), None)

    def minus(self, other: "Scorer", records: Sequence[Record]) -> Difference:
        rated, with_hazards = _locations(records)
        return Difference(
            name=self.name,
            minus=other.name,
            risk=estimate(risk_metrics, self.risk_cells(records), other.risk_cells(records), rated),
            hazards=estimate(hazard_metrics, self.hazard_cells(records), other.hazard_cells(records), with_hazards),
        )


def risk_labels(records: Sequence[Record]) -> list[tuple[Record, Risk]]:
    return [(r, r.overall_risk_level) for r in records if r.overall_risk_level and Task.RISK in r.tasks_available]


def _locations(records: Sequence[Record]) -> tuple[list[str | None], list[str | None]]:
    """Returns the locations of the records with a risk, and of those with hazards."""
    with_hazards = [record.location for record in records if Task.HAZARD in record.tasks_available]
    return [record.location for record, _ in risk_labels(records)], with_hazards


def _checks(record: Record, said: Prediction) -> list[tuple[int, int]]:
    """For each of CHECKS: how often it held for this record, and how often it applied."""
    risk, logits = said.overall_risk_level, said.risk_logits
    severities = [hazard.severity for hazard in said.hazards or [] if hazard]
    countable = bool(risk) and record.form is Form.FULL and said.hazards is not None and None not in severities
    return [
        (risk is not None, 1),
        (risk is not None or logits is not None, 1),
        (logits is not None and risk is likeliest(logits), bool(risk and logits)),
        (countable and risk is counting_rule(severities), countable),
        (said.overruled, said.tokens if said.constrained else 0),
    ]


def _shares(counts: Floats) -> dict[str, Floats]:
    return {name: ratio(counts[..., index, 0], counts[..., index, 1]) for index, name in enumerate(CHECKS)}
