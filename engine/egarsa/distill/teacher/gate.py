"""The gate: no teacher labels in bulk until its risk ratings are measured to agree with experts'."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError, computed_field

from egarsa.audit.answer import Answer, Fingerprint
from egarsa.audit.schema import Audit, Form
from egarsa.audit.vocabulary import LEVELS, Category, Risk
from egarsa.dataset.records import Record, Task, read_records, require_images
from egarsa.dataset.splits import refuse_leaks
from egarsa.distill.teacher.asking import Setup, Teacher, TeacherOptions
from egarsa.distill.teacher.subjects import Subject, Unlabelled, from_records
from egarsa.errors import InputError, explain
from egarsa.evaluation.bootstrap import Estimate, estimate
from egarsa.evaluation.metrics import Floats, kappa, risk_cells
from egarsa.feedback import Feedback
from egarsa.io.digest import digest
from egarsa.io.html_report import Table
from egarsa.io.jsonl import Row, as_line, drop_torn_line, read_rows, write_rows
from egarsa.io.staging import write_text

# "Substantial" on Landis and Koch's scale. The paper's teacher reached 0.74.
THRESHOLD = 0.61
MIN_RECORDS = 50
WORST_SHOWN = 10
# The id of the row that says which weights gave the replies that are kept.
FINGERPRINT = "fingerprint"
UNKNOWN = Estimate(value=None, low=None, high=None)


class Said(Row):
    """A reply as it is kept, so that a calibration that is cut short can go on."""

    text: str
    served_by: str | None = None


class Comparison(BaseModel):
    record_id: str
    location: str
    expert: Risk
    teacher: Risk | None
    fault: str | None = None
    # Categories that only the teacher has, and that only the experts have.
    extra: list[Category] = []
    missed: list[Category] = []


class Gate(BaseModel):
    format: Literal[1] = 1
    teacher: Setup
    served_by: list[str]
    threshold: float
    min_records: int
    # Cohen's, unweighted. An answer that is missing counts as the worst that it could have been.
    kappa: Estimate
    comparisons: list[Comparison]
    # A teacher that does not repeat its own answer has none.
    fingerprint: Fingerprint | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def n(self) -> int:
        """Valid answers."""
        return sum(comparison.teacher is not None for comparison in self.comparisons)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return self.n >= self.min_records and self.kappa.value is not None and self.kappa.value >= self.threshold

    @property
    def name(self) -> str:
        return digest(self.model_dump(mode="json", exclude={"fingerprint"}))

    @property
    def verdict(self) -> str:
        locations = len({comparison.location for comparison in self.comparisons})
        return (
            f"{self.teacher.model} {'passed' if self.passed else 'missed'} the gate: κ {self.kappa}, with {self.n} "
            f"valid answers to {len(self.comparisons)} expert records of {locations} locations. It needs κ "
            f"{self.threshold:g} and {self.min_records} answers."
        )


def read_gate(path: Path) -> Gate:
    try:
        return Gate.model_validate_json(path.read_text("utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"The gate {path} cannot be read. `egarsa teacher calibrate` writes one.") from error
    except ValidationError as error:
        raise InputError(f"{path} is not a gate that this version reads: {explain(error):.200}.") from error


def calibrate(
    path: Path,
    output: Path,
    options: TeacherOptions,
    feedback: Feedback,
    threshold: float = THRESHOLD,
    min_records: int = MIN_RECORDS,
) -> Gate:
    """Measures the teacher on the expert records outside the test split, and writes the gate, passed or not."""
    if not 0 < threshold <= 1 or min_records < 2:
        raise InputError("The threshold must be above 0 and at most 1, and the records at least 2.")
    if output.exists():
        read_gate(output)
    everything = read_records(path)
    refuse_leaks(everything)
    records = [
        r
        for r in everything
        if r.source.startswith("expert") and r.may_be_learned_from and Task.RISK in r.tasks_available
    ]
    if not records:
        raise InputError(
            f"{path} has no expert record with a risk outside the test split. An expert's source starts with expert."
        )
    if any(record.split is None for record in records):
        feedback.warning("Some records have no split. Rules that are tuned on them must not later be tested on them.")
    if options.overhead and 2 * sum(record.latitude is not None for record in records) < len(records):
        raise InputError("Most of these records have no latitude and longitude, so --overhead would not be measured.")
    require_images(records)
    teacher = Teacher(options, feedback)
    output.parent.mkdir(parents=True, exist_ok=True)
    subjects = from_records([Unlabelled.model_validate(record.model_dump()) for record in records], path, output)
    fingerprint = _steady_fingerprint(teacher)
    answers, served_by = _answers(teacher, subjects, output.with_suffix(".answers.jsonl"), fingerprint)
    comparisons = [
        _compare(r, a.audit and teacher.corrected(a.audit), a.fault) for r in records for a in [answers[r.record_id]]
    ]
    measured = _agreement(comparisons) if any(c.teacher for c in comparisons) else UNKNOWN
    gate = Gate(
        teacher=teacher.setup,
        served_by=served_by,
        threshold=threshold,
        min_records=min_records,
        kappa=measured,
        comparisons=comparisons,
        fingerprint=fingerprint,
    )
    write_text(output, gate.model_dump_json(indent=1) + "\n")
    return gate


def gate_tables(gate: Gate, earlier: Gate | None) -> list[Table]:
    comparisons = gate.comparisons
    confusion = _cells(comparisons).sum(axis=0)
    rows = [[f"Experts: {level}", *(f"{count:.0f}" for count in confusion[level.rank])] for level in LEVELS]
    flags = {
        c: (sum(c in one.extra for one in comparisons), sum(c in one.missed for one in comparisons)) for c in Category
    }
    worst = sorted((c for c in comparisons if c.teacher != c.expert), key=lambda c: (-_distance(c), -c.expert.rank))
    tables = [
        Table("Risk", ["", *(f"Teacher: {level}" for level in LEVELS), "No valid answer"], rows),
        Table(
            "Categories",
            ["Category", "Over-flagged", "Under-flagged"],
            [[c.label, *map(str, flags[c])] for c in sorted(flags, key=lambda c: -sum(flags[c])) if any(flags[c])],
            "Counts of records. A close-up lists only one of its hazards, so it cannot show over-flagging.",
        ),
        Table(
            "Worst disagreements",
            ["Record", "Experts", "Teacher", "Only the teacher", "Only the experts"],
            [
                [c.record_id, c.expert, c.teacher or f"{c.fault:.80}", ", ".join(c.extra), ", ".join(c.missed)]
                for c in worst[:WORST_SHOWN]
            ],
        ),
    ]
    if earlier and earlier.teacher != gate.teacher:
        before = {comparison.record_id: comparison for comparison in earlier.comparisons}
        shared = [comparison for comparison in comparisons if comparison.record_id in before]
        change = _agreement(shared, minus=[before[comparison.record_id] for comparison in shared])
        header = ["κ before", "κ now", f"Paired change, on {len(shared)} records"]
        tables.append(Table("Against the earlier gate", header, [[str(earlier.kappa), str(gate.kappa), str(change)]]))
    return tables


def _answers(
    teacher: Teacher, subjects: list[Subject], log: Path, fingerprint: Fingerprint | None
) -> tuple[dict[str, Answer], list[str]]:
    asked = teacher.setup.model_dump(exclude={"correction"}), teacher.options.max_tokens
    keys = {subject.record_id: digest(subject.record_id, subject.question, asked) for subject in subjects}
    log.touch()
    drop_torn_line(log)
    said = {row.record_id: row for row in read_rows(log, Said).values()}
    if fingerprint:
        earlier = said.get(FINGERPRINT)
        # Replies by other weights must not pass the gate for these.
        if not (earlier and Fingerprint.model_validate_json(earlier.text).matches(fingerprint)):
            if said:
                teacher.feedback.warning(f"The replies in {log} may be from other weights, so they are asked again.")
            said = {FINGERPRINT: Said(record_id=FINGERPRINT, text=fingerprint.model_dump_json())}
            write_rows(log, said.values())
    answers = {}
    with log.open("a", encoding="utf-8") as file:
        for reply in teacher.ask(
            [subject for subject in subjects if keys[subject.record_id] not in said], "Calibrating"
        ):
            key, answers[reply.subject.record_id] = keys[reply.subject.record_id], reply.answer
            if reply.answer.text:
                said[key] = Said(record_id=key, text=reply.answer.text, served_by=reply.served_by)
                file.write(as_line(said[key]))
                file.flush()
    if reused := len(subjects) - len(answers):
        teacher.feedback.info(f"{reused} answer(s) come from the unfinished calibration in {log}.")
    if silent := [answer for answer in answers.values() if not answer.text]:
        teacher.feedback.warning(
            f"{len(silent)} request(s) brought no reply. The same command retries them. {silent[0].fault}"
        )
    else:
        # The next calibration asks afresh: the weights behind a name can change without a sign.
        log.unlink()
    kept = {record_id: said[key] for record_id, key in keys.items() if key in said}
    answers |= {record_id: Answer.read(row.text, Form.FULL, None) for record_id, row in kept.items()}
    return answers, sorted({row.served_by for row in kept.values() if row.served_by})


def _steady_fingerprint(teacher: Teacher) -> Fingerprint | None:
    first, second = teacher.fingerprint(), teacher.fingerprint()
    if first and second and first.matches(second):
        return first
    teacher.feedback.warning("The teacher does not repeat its answers, so other weights under its name go unnoticed.")
    return None


def _compare(record: Record, audit: Audit | None, fault: str | None) -> Comparison:
    result = Comparison(
        record_id=record.record_id,
        location=record.location or record.pano_id or record.record_id,
        expert=Risk(str(record.overall_risk_level)),
        teacher=audit and audit.overall_risk_level,
        fault=fault,
    )
    if audit and Task.HAZARD in record.tasks_available:
        theirs, ours = ({hazard.category for hazard in hazards or []} for hazards in (record.hazards, audit.hazards))
        result.missed = sorted(theirs - ours)
        result.extra = sorted(ours - theirs) if record.form is Form.FULL else []
    return result


def _cells(comparisons: list[Comparison]) -> Floats:
    return risk_cells([c.expert for c in comparisons], [c.teacher for c in comparisons])


def _agreement(comparisons: list[Comparison], minus: list[Comparison] | None = None) -> Estimate:
    """Whole locations are resampled, since a location's photos share one expert's rating."""
    locations = [comparison.location for comparison in comparisons]
    return estimate(_kappa, _cells(comparisons), _cells(minus) if minus else None, locations).get("kappa", UNKNOWN)


def _kappa(confusion: Floats) -> dict[str, Floats]:
    # With one level alone among the experts' ratings, agreement says nothing.
    varied = (confusion.sum(axis=-1) > 0).sum(axis=-1) > 1
    return {"kappa": np.where(varied, kappa(confusion, 0), np.nan)}


def _distance(comparison: Comparison) -> int:
    return abs(comparison.expert.rank - comparison.teacher.rank) if comparison.teacher else 0
