"""Fitting a model's risk to a few hundred records, with no gradient through the model."""

from pathlib import Path

from egarsa.audit.schema import Form
from egarsa.audit.vocabulary import Risk, likeliest
from egarsa.dataset.records import Record, read_records, require_images
from egarsa.dataset.splits import refuse_leaks
from egarsa.errors import InputError, Stopped
from egarsa.evaluation.bootstrap import Estimate, estimate
from egarsa.evaluation.head_fitting import Example, fit_head
from egarsa.evaluation.metrics import risk_cells, risk_metrics
from egarsa.evaluation.scoring import risk_labels
from egarsa.feedback import Feedback
from egarsa.model.adapted import with_inputs
from egarsa.model.auditor import Auditor
from egarsa.model.factory import open_model
from egarsa.model.options import ModelOptions
from egarsa.model.profile import PROFILE_FILE


def adapt(records_path: Path, output: Path, options: ModelOptions, feedback: Feedback) -> str:
    """Writes a model folder whose risk is fitted to the records outside the test split. Returns what was measured."""
    if (output / PROFILE_FILE).exists():
        raise InputError(f"{output} is a model already. Choose a new folder.")
    records = [record for record, _ in risk_labels(read_records(records_path))]
    require_images(records)
    refuse_leaks(records)
    auditor, profile = open_model(options, feedback)
    examples = examples_of([record for record in records if record.may_be_learned_from], auditor, feedback)
    # A head rates only valid answers. With the others, it would seem to gain by rating what the model did not.
    answered = [own for own in examples if own.said]
    if failed := len(examples) - len(answered):
        feedback.warning(f"{failed:,} of {len(examples):,} records got no valid answer, and are left out.")
    fitted = fit_head(answered)
    if not fitted.is_better:
        raise Stopped(f"{fitted} That is not clearly better, so nothing was written.")
    quality = str(fitted)
    if test := examples_of([record for record in records if record.split == "test"], auditor, feedback):
        rated = [own.said and likeliest(fitted.head.logits(own.inputs)) for own in test]
        quality += f" On {len(test):,} test records, QWK is {_agreement(test, rated)}."
    scope = f"{profile.scope} Its risk was fitted to {fitted.examples:,} records of {records_path.name}."
    changes = {"name": output.resolve().name, "head": fitted.head, "scope": scope, "quality": quality}
    if not options.server and not Path(profile.base).is_dir():
        changes["revision"] = auditor.provenance.revision
    profile.model_copy(update=changes | {"at_chance": False, "risk_offsets": None}).save(output)
    return quality


def examples_of(records: list[Record], auditor: Auditor, feedback: Feedback) -> list[Example]:
    found = {}
    for form in Form:
        size = auditor.provenance.image_size
        jobs = (
            (labelled, labelled[0].open_image(size)) for labelled in risk_labels(records) if labelled[0].form is form
        )
        for finished in with_inputs(auditor, jobs, form, features=True):
            for (record, truth), answer, inputs in finished:
                said = answer.audit.overall_risk_level if answer.audit else None
                found[record.record_id] = Example(
                    record.record_id, record.location or record.record_id, inputs, truth, said
                )
            feedback.progress("Auditing the records", len(found), len(records))
    return [found[record.record_id] for record in records]


def baseline(training: list[Record], validation: list[Record], auditor: Auditor) -> Estimate | None:
    """Returns the validation QWK of a head on the image features alone, or None with too few records for one."""

    def examples(records: list[Record]) -> list[Example]:
        size = auditor.provenance.image_size
        return [
            Example(r.record_id, r.location or r.record_id, auditor.features(r.open_image(size)), truth, None)
            for r, truth in risk_labels(records)
        ]

    try:
        fitted = fit_head(examples(training[:: 1 + len(training) // 2000]))
    except InputError:
        return None
    held_out = examples(validation)
    return _agreement(held_out, [likeliest(fitted.head.logits(own.inputs)) for own in held_out])


def _agreement(examples: list[Example], rated: list[Risk | None]) -> Estimate:
    cells = risk_cells([own.truth for own in examples], rated)
    return estimate(risk_metrics, cells, locations=[own.location for own in examples])["qwk"]
