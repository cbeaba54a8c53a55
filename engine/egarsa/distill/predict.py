"""Running a model over records, each with the instruction of its tier."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from egarsa.audit.answer import Answer, Fingerprint, Provenance
from egarsa.audit.schema import Form, answer_fields
from egarsa.audit.vocabulary import likeliest
from egarsa.dataset.records import Record, read_records, require_images
from egarsa.errors import InputError
from egarsa.evaluation.predictions import Prediction, read_predictions
from egarsa.feedback import Feedback
from egarsa.io.digest import digest, file_digest
from egarsa.io.jsonl import as_line, drop_torn_line, write_rows
from egarsa.model.auditor import Auditor, changed_weights, checked_fingerprint
from egarsa.model.factory import open_auditor
from egarsa.model.options import ModelOptions


def predict(
    records: list[Record], auditor: Auditor, feedback: Feedback, stage: str = "Predicting"
) -> Iterator[Prediction]:
    """In the order that they finish."""
    done = 0
    for form in Form:
        feedback.progress(stage, done, len(records))
        jobs = ((record, record.open_image(auditor.provenance.image_size)) for record in records if record.form is form)
        for finished in auditor.stream(jobs, form):
            yield from (_prediction(record, answer) for record, answer in finished)
            done += len(finished)
            feedback.progress(stage, done, len(records))


def predict_file(
    records_path: Path,
    output: Path,
    split: str,
    options: ModelOptions,
    feedback: Feedback,
    overwrite: bool = False,
) -> list[Prediction]:
    """Writes predictions as they come. A file that the same model began is continued."""
    if output.resolve() == records_path.resolve():
        raise InputError("The output is the records file itself. Choose another name.")
    records = read_records(records_path, split)
    require_images(records)
    if output.exists():
        drop_torn_line(output)
    held = read_predictions(output) if output.exists() and not overwrite else {}
    auditor = open_auditor(options, feedback)
    feedback.warning(auditor.provenance.notice)
    origin = {"provenance": auditor.provenance, "constrained": options.constrained}
    if any(
        _settings(p.provenance, p.constrained) != _settings(auditor.provenance, options.constrained)
        for p in held.values()
    ):
        raise InputError(f"{output} comes from another model or setting. Choose a new file, or --overwrite.")
    stored = next((own.fingerprint for own in held.values() if own.fingerprint), None)
    fingerprint = checked_fingerprint(auditor.fingerprint, stored, output)
    if stored and fingerprint is not stored:
        raise changed_weights(auditor, output)
    if learned := len({record.record_id for record in records} & set(auditor.provenance.learned_from)):
        feedback.warning(f"The model's head was fitted to {learned:,} of these records, so they will flatter it.")
    # Asked again: a request that brought no text at all, and a record whose image or tier has changed.
    for record in records:
        if (said := held.get(record.record_id)) and not (said.text and said.question == _question(record)):
            del held[record.record_id]
    write_rows(output, _marked(held.values(), fingerprint))
    with output.open("a", encoding="utf-8") as file:
        for prediction in predict([r for r in records if r.record_id not in held], auditor, feedback):
            held[prediction.record_id] = prediction.model_copy(update=origin)
            (row,) = _marked([held[prediction.record_id]], fingerprint if len(held) == 1 else None)
            file.write(as_line(row))
            file.flush()
    # In the records' order, so that the same run gives the same file.
    order = {record.record_id: place for place, record in enumerate(records)}
    in_order = sorted(held.values(), key=lambda prediction: order.get(prediction.record_id, -1))
    write_rows(output, _marked(in_order, fingerprint))
    return [held[record.record_id] for record in records]


def _marked(predictions: Iterable[Prediction], fingerprint: Fingerprint | None) -> Iterator[Prediction]:
    """Gives the fingerprint to the first of them, and takes it from the others."""
    for own in predictions:
        yield own if own.fingerprint is fingerprint else own.model_copy(update={"fingerprint": fingerprint})
        fingerprint = None


def _settings(provenance: Provenance | None, constrained: bool | None) -> object:
    return provenance and (provenance.compatible_keys, provenance.single_hazard_instruction, constrained)


def _question(record: Record) -> str:
    return digest(file_digest(record.image_path or Path()), record.form)


def _prediction(record: Record, answer: Answer) -> Prediction:
    """A slip in one hazard, which would fail a frame on the map, does not void the risk that was stated."""
    try:
        said = answer_fields(answer.text)
    except ValueError:
        said = {}
    return Prediction(
        record_id=record.record_id,
        overall_risk_level=likeliest(answer.adapted_logits)
        if answer.adapted_logits
        else said.get("overall_risk_level"),
        hazards=said.get("hazards", []),
        risk_logits=answer.adapted_logits or answer.risk_logits,
        text=answer.text,
        fault=answer.fault,
        tokens=answer.tokens,
        overruled=answer.overruled,
        question=_question(record),
        served_by=answer.served_by,
    )
