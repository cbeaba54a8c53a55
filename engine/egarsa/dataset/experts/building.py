"""Gold records from captioned photos, and silver ones from scenes that a person has aligned with findings."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from egarsa.audit.schema import Form, json_schema
from egarsa.dataset.experts.mapping import read_mapping
from egarsa.dataset.experts.reports import Finding, Location, plain, read_reports
from egarsa.dataset.records import GOLD, SILVER, Record, Task, named_from, require_new
from egarsa.errors import InputError, explain
from egarsa.feedback import Feedback
from egarsa.io.jsonl import write_rows
from egarsa.io.paths import locate
from egarsa.io.spreadsheets import YES_OR_NO, read_sheet, write_sheet

HEADER = ("location", "photo", "finding", "visible")
NAME_LENGTH = json_schema(Form.FULL)["properties"]["hazards"]["items"]["properties"]["hazard_name"]["maxLength"]


@dataclass(frozen=True)
class Built:
    records: list[Record]
    # Findings whose category stayed ambiguous, and photos that are left with no finding.
    held_out: list[str]
    bare_photos: int
    # Findings that no photo shows.
    unshown: int


def write_alignment(reports: Path, output: Path, feedback: Feedback | None = None) -> int:
    """A row for each photo and finding of a location, for a person to say whether the one shows the other."""
    require_new(output)
    locations = read_reports(reports, feedback)
    rows = [(at.name, photo, f.text, "") for at in locations for photo in at.scenes for f in at.findings]
    if not rows:
        raise InputError(f"Every photo in {reports} has its own caption, so there is nothing to align.")
    write_sheet(output, HEADER, rows)
    return len(rows)


def build_records(
    reports: Path, output: Path, mapping: Path | None, alignment: Path | None, feedback: Feedback | None = None
) -> Built:
    require_new(output)
    locations = read_reports(reports, feedback)
    categories = {row.finding: row.category for row in read_mapping(mapping)} if mapping else {}
    visible = _read_alignment(alignment) if alignment else {}
    records, held_out, bare, unshown = [], [], 0, 0
    for location in locations:
        shown = {photo: [finding] for photo, finding in location.captioned.items()}
        for photo in location.scenes:
            marks = [visible.get((location.name, photo, finding.text)) for finding in location.findings]
            if None in marks:
                raise InputError(
                    f"Nothing says which findings of {location.name} the photo {photo} shows. Fill in the sheet that "
                    "`egarsa experts align` writes, and give it as --alignment."
                )
            shown[photo] = [finding for finding, mark in zip(location.findings, marks, strict=True) if mark]
        unshown += len(set(location.findings).difference(*shown.values()))
        for photo, findings in shown.items():
            if unmapped := [f.text for f in findings if not f.category and f.text not in categories]:
                raise InputError(
                    f"The finding {unmapped[0]!r} has no category. Run `egarsa experts map`, and give its sheet as "
                    "--mapping."
                )
            findings = [replace(finding, category=finding.category or categories[finding.text]) for finding in findings]
            held_out += [finding.text for finding in findings if not finding.category]
            if clear := [finding for finding in findings if finding.category]:
                records.append(_record(location, photo, clear, named_from(output, locate(reports.parent, photo))))
            else:
                bare += 1
    if not records:
        raise InputError("No photo is left with a finding, so there is no record to write.")
    write_rows(output, records)
    return Built(records, list(dict.fromkeys(held_out)), bare, unshown)


def _read_alignment(path: Path) -> dict[tuple[str, str, str], bool]:
    visible: dict[tuple[str, str, str], bool] = {}
    for number, row in read_sheet(path, {name: [name] for name in HEADER}, HEADER).items():
        if row["visible"].lower() not in YES_OR_NO:
            raise InputError(f"{path}, row {number}: visible must be yes or no, not {row['visible']!r}.")
        pair, mark = (row["location"], row["photo"], plain(row["finding"])), YES_OR_NO[row["visible"].lower()]
        if mark is not None and visible.setdefault(pair, mark) != mark:
            raise InputError(f"{path}, row {number} disagrees with an earlier row for the same photo and finding.")
    return visible


def _record(location: Location, photo: str, findings: list[Finding], image: str) -> Record:
    is_gold = photo in location.captioned
    labels: dict[str, Any] = {"overall_risk_level": location.risk, "tasks_available": [Task.HAZARD, Task.RISK]}
    labels["hazards"] = [
        # A name has a bounded length, so a long finding becomes the observation.
        {"category": f.category, "severity": f.severity}
        | (
            {"name": f.text}
            if len(f.text) <= NAME_LENGTH or not f.category
            else {"name": f.category.label, "observation": f.text}
        )
        for f in findings
    ]
    if advice := " ".join(dict.fromkeys(filter(None, (finding.recommendation for finding in findings)))):
        labels["recommendation"] = advice
        labels["tasks_available"] += [] if is_gold else [Task.RECOMMENDATION]
    origin: dict[str, Any] = {
        "record_id": f"{location.name} {photo}",
        "source": GOLD if is_gold else SILVER,
        "image": image,
        "location": location.name,
    }
    if position := location.positions.get(photo, location.positions.get(None)):
        origin["longitude"], origin["latitude"] = position
    try:
        return Record.model_validate(origin | labels)
    except ValidationError as error:
        raise InputError(f"The location {location.name} has a fault: {explain(error)}.") from error
