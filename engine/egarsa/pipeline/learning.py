"""Learning from an audit's own reviews, and rating it again from its stored answers."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from egarsa.audit.answer import Answer
from egarsa.audit.head import answer_inputs
from egarsa.audit.schema import Form
from egarsa.audit.vocabulary import Risk
from egarsa.domain import Status, View, square_of
from egarsa.errors import InputError
from egarsa.evaluation.head_fitting import FEWEST_EXAMPLES, Example, Fitted, fit_head
from egarsa.feedback import Feedback
from egarsa.imagery.opening import view_again
from egarsa.imagery.registry import may_be_stored
from egarsa.imagery.source import NoFrame
from egarsa.model.auditor import Auditor
from egarsa.model.factory import open_model
from egarsa.model.options import ModelOptions
from egarsa.model.profile import Precision
from egarsa.pipeline.reviewing import supply_photos
from egarsa.results.derived.refresh import refresh_all
from egarsa.results.earlier_runs import views_of
from egarsa.results.opening import locked, reading, writing
from egarsa.results.reviews import random_sample
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import AnswerRow, FrameRow, Settings


def learn(
    results: str | Path, apply: bool = False, model: ModelOptions | None = None, feedback: Feedback | None = None
) -> Fitted:
    """Fits a head to the audit's reviews, on the model's logits and hazards. No answer is decoded again.

    It never learns from Street View frames, or from the random sample, which stays the measure of the map.

    Args:
        results: The GeoPackage that an audit wrote.
        apply: Whether to rate the audit again, if the head is clearly better than the model alone.
        model: The audit's own model, on this machine. With it, the head also reads the photos' image features.
        feedback: Receives progress and messages, and can cancel.
    """
    results, feedback = Path(results), feedback or Feedback()
    # No run may add answers between the reading and the new ratings.
    with locked(results) if apply else nullcontext():
        with reading(results) as file:
            if file.settings().learned_from and not file.settings().head:
                raise InputError(
                    "This audit's model already has a head. Use `egarsa dataset reviews` and `egarsa adapt`."
                )
            inputs = _Inputs(file, model, feedback)
            fitted = fit_head(_examples(file, inputs))
            if not (apply and fitted.is_better):
                return fitted
            head, frames = fitted.head, file.rows(FrameRow, frame_id=list(inputs.answers))
            for frame, own in zip(frames, inputs.of(frames, "Rating the frames again"), strict=True):
                inputs.answers[frame.frame_id].adapted = json.dumps(head.logits(own))
        with _rating_again(results, feedback) as file:
            file.change(Settings, {"head": head.model_dump_json(), "learned_from": json.dumps(head.learned_from)})
            file.save(list(inputs.answers.values()), ["adapted"])
    return fitted


def unlearn(results: str | Path, feedback: Feedback | None = None) -> None:
    """Gives an audit the model's own ratings again, after `learn`.

    Args:
        results: The GeoPackage that an audit wrote.
        feedback: Receives messages.
    """
    results = Path(results)
    with locked(results):
        # Opening it to write would already upgrade an old file.
        with reading(results) as file:
            if not file.settings().head:
                raise InputError("This audit has not learned from its reviews, so there is nothing to undo.")
        with _rating_again(results, feedback or Feedback()) as file:
            file.change(Settings, {"head": None, "learned_from": None})
            file.change(AnswerRow, {"adapted": None})


@contextmanager
def _rating_again(results: Path, feedback: Feedback) -> Iterator[ResultsFile]:
    with writing(results, feedback) as file:
        with file.transaction():
            yield file
            refresh_all(file)
        # Other frames are now the worst of their sites.
        supply_photos(file, results.parent, feedback)


class _Inputs:
    """What a head reads of each frame: its stored answer and, with a model, its photo's features."""

    def __init__(self, file: ResultsFile, model: ModelOptions | None, feedback: Feedback) -> None:
        self.file, self.feedback = file, feedback
        self.answers = {row.frame_id: row for row in file.rows(AnswerRow)}
        self.auditor = model and _open_the_audits_model(file, model, feedback)

    def of(self, frames: list[FrameRow], stage: str) -> Iterator[list[float]]:
        for done, view in enumerate(views_of(self.file, frames), 1):
            self.feedback.stop_if_cancelled()
            row = self.answers[view.frame_id]
            yield answer_inputs(Answer.read(row.answer, Form.FULL, json.loads(row.logits))) + self._features(view)
            self.feedback.progress(stage, done, len(frames))

    def _features(self, view: View) -> list[float]:
        if not self.auditor:
            return []
        try:
            image = view_again(view, self.file.path.parent, self.auditor.provenance.image_size, self.feedback)
        except NoFrame as fault:
            raise InputError(
                f"The photo of frame {view.frame_id} is needed, so nothing was changed. {fault} "
                "Relink the photos, or learn from the answers alone."
            ) from fault
        return self.auditor.features(image)


def _open_the_audits_model(file: ResultsFile, model: ModelOptions, feedback: Feedback) -> Auditor:
    run = file.last_run()
    if not run or run.precision == "served" or model.server:
        raise InputError("Only a model on this machine gives image features, and this audit was not made by one.")
    if not all(map(may_be_stored, set(file.column(FrameRow, "source", status=Status.AUDITED)))):
        raise InputError("Street View images are not kept, so this audit can learn from its answers alone.")
    precision: Precision = "nf4" if run.precision.startswith("nf4") else "full"
    as_audited = replace(model, precision=precision, image_size=run.image_size, allow_chance_level=True)
    auditor = open_model(as_audited, feedback)[0]
    # The instruction does not touch the features.
    if run.model_key not in auditor.provenance.model_copy(update={"instruction": run.prompt}).compatible_keys:
        raise InputError(f"{model.model} is not the model that made this audit, which was {run.model}.")
    return auditor


def _examples(file: ResultsFile, inputs: _Inputs) -> list[Example]:
    sample = set(random_sample(file))
    reviewed = file.rows(FrameRow, review=["confirmed", "corrected"], status=Status.AUDITED)
    frames = [frame for frame in reviewed if may_be_stored(frame.source) and frame.frame_id not in sample]
    if len(frames) < FEWEST_EXAMPLES <= len(reviewed):
        raise InputError(
            f"Learning needs {FEWEST_EXAMPLES} reviews, and only {len(frames)} of the {len(reviewed):,} may be used. "
            "The others are of Street View, or in the random sample, which must stay apart to measure the map. "
            "Review more frames of the sites."
        )
    found = zip(frames, file.geometries(frames), inputs.of(frames, "Reading the reviewed frames"), strict=True)
    return [
        Example(frame.frame_id, square_of(point.x, point.y), own, Risk(str(frame.risk)), Risk(str(frame.own_risk)))
        for frame, point, own in found
    ]
