"""A sheet of experts' reports: locations with their photos, findings and risk."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from egarsa.audit.vocabulary import Category, Risk
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.io.paths import locate
from egarsa.io.spreadsheets import Cells, read_sheet

COLUMNS = {
    "location": ("location", "site"),
    "photo": ("photo", "photos", "image", "images", "file"),
    "finding": ("finding", "findings", "caption"),
    "risk": ("risk", "overall_risk_level"),
    "category": ("category",),
    "severity": ("severity",),
    "recommendation": ("recommendation",),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng", "long"),
}

Word = TypeVar("Word", Risk, Category)


@dataclass(frozen=True)
class Finding:
    text: str
    # Where the experts gave them.
    category: Category | None
    severity: Risk | None
    recommendation: str


@dataclass
class Location:
    name: str
    risk: Risk | None = None
    position: dict[str, str] = field(default_factory=dict)
    # Photos that have one finding as their caption, by the name that the sheet gives.
    captioned: dict[str, Finding] = field(default_factory=dict)
    # The other photos and findings, which a person must align.
    scenes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def read_reports(path: Path, feedback: Feedback | None) -> list[Location]:
    rows = read_sheet(path, COLUMNS, ("location", "photo", "finding", "risk"), feedback)
    photos = {
        n: [name.strip() for name in row["photo"].replace("\n", ";").split(";") if name.strip()]
        for n, row in rows.items()
    }
    uses = [name for names in photos.values() for name in names]
    locations: dict[str, Location] = {}
    name = ""
    for number, row in rows.items():
        where = f"{path}, row {number}"
        # Merged cells leave the rows under a location's first one empty.
        if not (name := row["location"] or name):
            raise InputError(f"{where} has no location.")
        location = locations.setdefault(name, Location(name))
        risk = word(Risk, row["risk"], where)
        if risk and location.risk not in (None, risk):
            raise InputError(
                f"{where} rates {name} {risk}, and an earlier row {location.risk}. A location has one risk."
            )
        location.risk = risk or location.risk
        location.position |= {key: row[key] for key in ("latitude", "longitude") if row[key]}
        if missing := [photo for photo in photos[number] if not os.path.isfile(locate(path.parent, photo))]:  # noqa: PTH113
            raise InputError(f"{where}: there is no photo {missing[0]}. Paths start beside the sheet.")
        finding = _finding(row, where)
        if finding and len(photos[number]) == 1 and uses.count(photos[number][0]) == 1:
            location.captioned[photos[number][0]] = finding
        else:
            location.scenes += [photo for photo in dict.fromkeys(photos[number]) if photo not in location.scenes]
            location.findings += [finding] if finding and finding not in location.findings else []
    if unrated := [location.name for location in locations.values() if not location.risk]:
        raise InputError(f"{path} gives no risk for {', '.join(unrated[:5])}.")
    for location in locations.values():
        # Its other findings may show in those photos too, so they are scenes after all.
        if location.findings and not location.scenes:
            location.scenes, location.findings = (
                list(location.captioned),
                [*location.captioned.values(), *location.findings],
            )
            location.captioned = {}
    return list(locations.values())


def word(kind: type[Word], cell: str, where: str) -> Word | None:
    try:
        return kind(cell) if cell else None
    except ValueError:
        raise InputError(f"{where}: {cell!r} is not one of {', '.join(kind)}.") from None


def plain(text: str) -> str:
    """A finding as it is matched from one sheet to another."""
    return " ".join(text.split())


def _finding(row: Cells, where: str) -> Finding | None:
    details = word(Category, row["category"], where), word(Risk, row["severity"], where), row["recommendation"]
    return Finding(plain(row["finding"]), *details) if row["finding"] else None
