"""Learning from an audit's own reviews, and rating it again from its stored answers."""

import json
from pathlib import Path

from egarsa.audit.answer import Answer
from egarsa.audit.head import answer_inputs
from egarsa.audit.schema import Form
from egarsa.audit.vocabulary import Risk
from egarsa.domain import Status, square_of
from egarsa.errors import InputError
from egarsa.evaluation.head_fitting import Example, Fitted, fit_head
from egarsa.feedback import Feedback
from egarsa.imagery.registry import may_be_stored
from egarsa.results.derived.refresh import refresh_all
from egarsa.results.opening import locked, reading, writing
from egarsa.results.reviews import random_sample
from egarsa.results.store.schema import AnswerRow, FrameRow, Settings


def learn(results: str | Path, apply: bool = False, feedback: Feedback | None = None) -> Fitted:
    """Fits a head to the audit's reviews, on the model's logits and hazards.

    It never learns from Street View frames, or from the random sample, which stays the measure of the map.

    Args:
        results: The GeoPackage that an audit wrote.
        apply: Whether to rate the audit again, if the head is clearly better than the model alone.
        feedback: Receives messages.
    """
    results = Path(results)
    with reading(results) as file:
        if file.settings().learned_from and not file.settings().head:
            raise InputError("This audit's model already has a head. Use `egarsa dataset reviews` and `egarsa adapt`.")
        sample, reviewed = (
            set(random_sample(file)),
            file.rows(FrameRow, review=["confirmed", "corrected"], status=Status.AUDITED),
        )
        frames = [frame for frame in reviewed if may_be_stored(frame.source) and frame.frame_id not in sample]
        answers = {row.frame_id: row for row in file.rows(AnswerRow, frame_id=[frame.frame_id for frame in frames])}
        fitted = fit_head(
            [
                Example(
                    f.frame_id,
                    square_of(at.x, at.y),
                    _inputs(answers[f.frame_id]),
                    Risk(str(f.risk)),
                    Risk(str(f.own_risk)),
                )
                for f, at in zip(frames, file.geometries(frames), strict=True)
            ]
        )
    if apply and fitted.is_better:
        with locked(results), writing(results, feedback or Feedback()) as file, file.transaction():
            file.change(
                Settings, {"head": fitted.head.model_dump_json(), "learned_from": json.dumps(fitted.head.learned_from)}
            )
            refresh_all(file)
    return fitted


def unlearn(results: str | Path, feedback: Feedback | None = None) -> None:
    """Gives an audit the model's own ratings again, after `learn`.

    Args:
        results: The GeoPackage that an audit wrote.
        feedback: Receives messages.
    """
    with locked(Path(results)), writing(Path(results), feedback or Feedback()) as file, file.transaction():
        if not file.settings().head:
            raise InputError("This audit has not learned from its reviews, so there is nothing to undo.")
        file.change(Settings, {"head": None, "learned_from": None})
        refresh_all(file)


def _inputs(row: AnswerRow) -> list[float]:
    return answer_inputs(Answer.read(row.answer, Form.FULL, json.loads(row.logits)))
