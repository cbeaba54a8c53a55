"""A sample of the teacher's labels for people to check, and their verdicts."""

import random
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from egarsa.audit.vocabulary import LEVELS, Risk
from egarsa.dataset.experts.reports import word
from egarsa.dataset.records import TEACHER, Record, Task, named_from, read_records, require_new, write_records
from egarsa.errors import InputError
from egarsa.io.html_report import Table
from egarsa.io.spreadsheets import YES_OR_NO, read_sheet, write_sheet
from egarsa.planning.agreement import Agreement

# As in the paper.
SIZE = 384
HEADER = ("record_id", "image", "teacher_risk", "teacher_hazards", "risk", "hazards_right", "note")


@dataclass(frozen=True)
class Verdict:
    risk: Risk
    hazards_right: bool | None
    note: str


def draw_sample(path: Path, output: Path, size: int = SIZE, seed: int = 0) -> int:
    """As many of each risk level as there are, up to an equal share: a fair draw would hold hardly any Low."""
    require_new(output)
    chance, labelled = random.Random(seed), _labelled(read_records(path), path)  # nosec B311 - not for security
    strata = [[record for record in labelled if _teachers_risk(record) == level] for level in LEVELS]
    in_turn = zip_longest(*(chance.sample(stratum, len(stratum)) for stratum in strata))
    sample = [record for turn in in_turn for record in turn if record][:size]
    chance.shuffle(sample)
    rows = [
        (
            r.record_id,
            named_from(output, r.image_path or Path()),
            _teachers_risk(r),
            "; ".join(f"{h.category} ({h.severity})" for h in r.hazards or []),
            "",
            "",
            "",
        )
        for r in sample
    ]
    write_sheet(output, HEADER, rows)
    return len(rows)


def read_verdicts(path: Path, sheet: Path, output: Path | None) -> Table:
    """How often people agreed. With `output`, the records are written again with their corrections."""
    if output:
        require_new(output)
    records = read_records(path)
    labelled = {record.record_id: record for record in _labelled(records, path)}
    verdicts: dict[str, Verdict] = {}
    for number, row in read_sheet(sheet, {name: [name] for name in HEADER}, ("record_id", "risk")).items():
        where = f"{sheet}, row {number}"
        if row["record_id"] not in labelled:
            raise InputError(
                f"{where}: {path.name} has no teacher's record {row['record_id']}. A spreadsheet may have read the id "
                "as a number."
            )
        if row["hazards_right"].lower() not in YES_OR_NO:
            raise InputError(f"{where}: hazards_right must be yes, no or empty, not {row['hazards_right']!r}.")
        if row["hazards_right"] and not row["risk"]:
            raise InputError(
                f"{where} has hazards_right and no risk. Fill in the risk too, even if it is the teacher's."
            )
        if risk := word(Risk, row["risk"], where):
            verdict = Verdict(risk, YES_OR_NO[row["hazards_right"].lower()], row["note"])
            earlier = verdicts.setdefault(row["record_id"], verdict)
            if (earlier.risk, earlier.hazards_right) != (verdict.risk, verdict.hazards_right):
                raise InputError(f"{where} disagrees with an earlier row on {row['record_id']}. Keep one of them.")
    if not verdicts:
        raise InputError(f"No row of {sheet} has its risk filled in.")
    if output:
        write_records(output, [_checked(r, verdicts[r.record_id]) if r.record_id in verdicts else r for r in records])
    return _table(list(labelled.values()), verdicts)


def _labelled(records: list[Record], path: Path) -> list[Record]:
    if labelled := [record for record in records if record.source == TEACHER]:
        return labelled
    raise InputError(f"{path} has no record that `egarsa teacher label` wrote.")


def _teachers_risk(record: Record) -> str | None:
    """A record that was checked before holds a person's risk in place of the teacher's."""
    return getattr(record, "checked", {}).get("teacher_risk", record.overall_risk_level)


def _checked(record: Record, verdict: Verdict) -> Record:
    """Hazards that are wrong, and the advice on them, no longer supervise."""
    tasks = [Task.RISK] if verdict.hazards_right is False else record.tasks_available
    check = {"teacher_risk": _teachers_risk(record), "hazards_right": verdict.hazards_right, "note": verdict.note}
    return record.model_copy(update={"overall_risk_level": verdict.risk, "tasks_available": tasks, "checked": check})


def _table(labelled: list[Record], verdicts: dict[str, Verdict]) -> Table:
    rows, weights, shares = [], [], []
    for level in LEVELS:
        stratum = [record for record in labelled if _teachers_risk(record) == level]
        own = [verdicts[record.record_id] for record in stratum if record.record_id in verdicts]
        agreement = Agreement(sum(verdict.risk is level for verdict in own), len(own))
        share = agreement.agreed / len(own) if own else np.nan
        judged = [verdict.hazards_right for verdict in own if verdict.hazards_right is not None]
        interval = "{:.2f} [{:.2f}, {:.2f}]".format(share, *agreement.interval) if own else "n/a"
        rows.append([level, str(len(stratum)), str(len(own)), interval, f"{sum(judged)} of {len(judged)}"])
        if stratum:
            weights.append(len(stratum))
            shares.append(share)
    overall = np.average(shares, weights=weights)
    rows.append(
        [
            "All, weighted by the labels",
            str(len(labelled)),
            str(len(verdicts)),
            "n/a" if np.isnan(overall) else f"{overall:.2f}",
            "",
        ]
    )
    return Table("People's checks", ["Teacher's risk", "Labels", "Checked", "Risk agreed", "Hazards right"], rows)
