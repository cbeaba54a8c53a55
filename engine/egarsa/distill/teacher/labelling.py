"""Labelling in bulk, by a teacher that has passed the gate."""

import random
from dataclasses import dataclass
from pathlib import Path

from egarsa.audit.schema import Audit
from egarsa.dataset.records import TEACHER, Record, Task, named_from
from egarsa.distill.teacher.asking import Teacher, TeacherOptions
from egarsa.distill.teacher.gate import Gate, read_gate
from egarsa.distill.teacher.subjects import Subject, Unlabelled, own_image, read_subjects
from egarsa.errors import InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.imagery.fetching import MAX_FAILURES_IN_A_ROW
from egarsa.io.digest import file_digest
from egarsa.io.jsonl import as_line, drop_torn_line, read_rows, require_json_lines, write_rows
from egarsa.io.paths import locate
from egarsa.model.auditor import checked_fingerprint

MODEL_LABELLED = "model-labelled"
DIFFERENCES = {
    "model": "model",
    "weights": "weights behind that name",
    "rules": "rules (--rules)",
    "correction": "Medium-to-Low rule (--no-correction)",
    "overhead": "use of overhead tiles (--overhead)",
}


@dataclass(frozen=True)
class Labelled:
    records: int
    # Why, by record id.
    failed: dict[str, str]


def label(path: Path, output: Path, gate_path: Path, options: TeacherOptions, feedback: Feedback) -> Labelled:
    """Labels a file of records or a corridor's frames. An output that the same gate began is continued."""
    gate = read_gate(gate_path)
    if not gate.passed:
        raise InputError(f"{gate.verdict} Revise the rules, and calibrate again.")
    require_json_lines(output)
    if output.exists() and path.exists() and output.samefile(path):
        raise InputError("The output is the input itself. Choose a new file.")
    teacher = Teacher(options, feedback)
    if changed := [
        words for key, words in DIFFERENCES.items() if getattr(teacher.setup, key) != getattr(gate.teacher, key)
    ]:
        raise InputError(
            f"This is not the teacher that passed {gate_path}. It differs in its {' and '.join(changed)}. Calibrate "
            "it first."
        )
    if (
        gate.fingerprint
        and checked_fingerprint(teacher.fingerprint, gate.fingerprint, gate_path) is not gate.fingerprint
    ):
        raise InputError(
            f"The server's {options.model} answers a fixed test image differently from the teacher that passed "
            f"{gate_path}, so its weights have changed. Calibrate it first."
        )
    subjects = read_subjects(path, output, feedback)
    held = _still_right(_held(output, gate), subjects, output)
    write_rows(output, held.values())
    waiting = [subject for subject in subjects if subject.record_id not in held]
    # Records that always fail often lie together. In their order, they would stop every run at the same place.
    random.Random(len(held)).shuffle(waiting)  # nosec B311 - not for security

    failed, in_a_row = {}, 0
    with output.open("a", encoding="utf-8") as file:
        for reply in teacher.ask(waiting, "Labelling"):
            if reply.served_by and gate.served_by and reply.served_by not in gate.served_by:
                raise Stopped(
                    f"The server now answers with {reply.served_by}, which has not passed the gate. Calibrate it first."
                )
            if reply.answer.audit and reply.image:
                record = _record(
                    reply.subject, teacher.corrected(reply.answer.audit), named_from(output, reply.image), gate
                )
                held[record.record_id], in_a_row = record, 0
                file.write(as_line(record))
                file.flush()
            else:
                failed[reply.subject.record_id], in_a_row = str(reply.answer.fault), in_a_row + bool(reply.image)
            if in_a_row >= MAX_FAILURES_IN_A_ROW:
                raise Stopped(f"The teacher failed on {in_a_row} records in a row: {reply.answer.fault}")
    order = {subject.record_id: place for place, subject in enumerate(subjects)}
    write_rows(output, sorted(held.values(), key=lambda record: order.get(record.record_id, -1)))
    return Labelled(len(held), failed)


def _held(output: Path, gate: Gate) -> dict[str, Record]:
    if not output.exists():
        return {}
    with output.open("rb") as file:
        first = file.readline()
    if first.endswith(b"\n") and gate.name.encode() not in first:
        raise InputError(f"{output} holds records that this gate did not label. Choose a new file.")
    if gate.name.encode() in first:
        drop_torn_line(output)
    held = {record.record_id: record for record in read_rows(output, Record).values()}
    if any(getattr(record, "gate", {}).get("id") != gate.name for record in held.values()):
        raise InputError(f"{output} holds records that this gate did not label. Choose a new file.")
    return held


def _still_right(held: dict[str, Record], subjects: list[Subject], output: Path) -> dict[str, Record]:
    """Returns the labels whose images have not changed, with the input's present paths, places and splits."""
    kept = dict(held)
    for subject in subjects:
        if not (record := kept.get(subject.record_id)):
            continue
        labelled, image = locate(output.parent, record.image or ""), own_image(subject)
        if getattr(record, "question", None) == subject.question:
            labels = record.model_dump(exclude_unset=True, exclude=set(Unlabelled.model_fields))
            present = subject.facts | {"image": named_from(output, image) if image else record.image}
            kept[subject.record_id] = Record.model_validate(labels | present)
        elif labelled.is_file() and not (image and file_digest(image) == file_digest(labelled)):
            raise InputError(
                f"{output} holds a label of another photo, {record.image}, with the record_id {record.record_id}. "
                "Give each photo an id of its own, or choose a new file."
            )
        else:
            del kept[subject.record_id]
    return kept


def _record(subject: Subject, audit: Audit, image: str, gate: Gate) -> Record:
    tasks = [Task.HAZARD, Task.RISK, *([Task.RECOMMENDATION] if audit.additional_recommendations else [])]
    origin = {
        "source": TEACHER,
        "labels": MODEL_LABELLED,
        "gate": {
            "id": gate.name,
            "model": gate.teacher.model,
            "kappa": gate.kappa.value,
            "threshold": gate.threshold,
            "n": gate.n,
        },
        "question": subject.question,
    }
    return Record.model_validate(
        subject.facts | audit.model_dump(exclude_none=True) | origin | {"image": image, "tasks_available": tasks}
    )
