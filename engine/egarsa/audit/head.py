"""A small ordinal head that rates the risk afresh, from a model's own answer and its frozen image features."""

from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict

from egarsa.audit.answer import Answer
from egarsa.audit.vocabulary import CATEGORIES, NO_OFFSETS, SEVERITY_ORDER, PerLevel, probabilities


class Head(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    # There is a weight for each of `answer_inputs`, and then for each image feature.
    weights: list[float]
    # Where Low ends and High begins, and how quickly the probabilities change there.
    limits: tuple[float, float]
    slope: float
    # The ids of the records or frames that it was fitted to. No measure of agreement may rest on them.
    learned_from: list[str]

    @property
    def needs_features(self) -> bool:
        return len(self.weights) > ANSWER_INPUTS

    def logits(self, inputs: Sequence[float]) -> PerLevel:
        level = sum(weight * value for weight, value in zip(self.weights, inputs, strict=True))
        return self.slope * (self.limits[0] - level), 0.0, self.slope * (level - self.limits[1])


ANSWER_INPUTS = 2 + len(CATEGORIES)


def answer_inputs(answer: Answer) -> list[float]:
    """Returns the model's chances of Low and High, and each category's severity. A failed answer gives zeros."""
    if not answer.audit:
        return [0.0] * ANSWER_INPUTS
    stated = answer.audit.overall_risk_level.rank
    low, _, high = (
        probabilities(answer.risk_logits, NO_OFFSETS) if answer.risk_logits else (stated == 0, 0, stated == 2)
    )
    severities = [[SEVERITY_ORDER[h.severity] for h in answer.audit.hazards if h.category == own] for own in CATEGORIES]
    return [float(low), float(high), *(max(own, default=0) / 3 for own in severities)]
