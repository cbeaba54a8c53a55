"""A sheet of experts' reports: locations with their photos, findings and risk."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from egarsa.audit.vocabulary import Category, Risk
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.io.cells import parse_position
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
REQUIRED = ("location", "photo", "finding", "risk")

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
    # Longitude and latitude, by photo. The first row that has them stands for the photos of the other rows.
    positions: dict[str | None, tuple[float, float]] = field(default_factory=dict)
    # Photos that have one finding as their caption, by the name that the sheet gives.
    captioned: dict[str, Finding] = field(default_factory=dict)
    # The other photos and findings, which a person must align.
    scenes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def read_reports(path: Path, feedback: Feedback | None) -> list[Location]:
    rows = read_sheet(path, COLUMNS, REQUIRED, feedback)
    locations: dict[str, Location] = {}
    # Each row's location, photos and finding, and the first spelling of each photo's name.
    lines: list[tuple[Location, list[str], Finding | None]] = []
    spellings: dict[Path, str] = {}
    for number, row in rows.items():
        where = f"{path}, row {number}"
        # Merged cells leave the rows under their first one empty.
        above, photos_above, _ = lines[-1] if lines else (None, [], None)
        if not (name := row["location"] or (above and above.name)):
            raise InputError(f"{where} has no location.")
        location = locations.setdefault(name.casefold(), Location(name))
        risk = word(Risk, row["risk"], where)
        if risk and location.risk not in (None, risk):
            raise InputError(
                f"{where} rates {name} {risk}, and an earlier row {location.risk}. A location has one risk."
            )
        location.risk = risk or location.risk
        files = _photos(row["photo"], path.parent, where)
        photos = [spellings.setdefault(file, spelling) for file, spelling in files.items()]
        if position := _position(row, where):
            location.positions = dict.fromkeys([None, *photos], position) | location.positions
        lines.append((location, photos or (photos_above if location is above else []), _finding(row, where)))
    if unrated := [location.name for location in locations.values() if not location.risk]:
        raise InputError(f"{path} gives no risk for {', '.join(unrated[:5])}.")

    uses = Counter(photo for _, photos, _ in lines for photo in photos)
    first_at: dict[str, Location] = {}
    for location, photos, finding in lines:
        for photo in photos:
            if (first := first_at.setdefault(photo, location)).risk != location.risk:
                raise InputError(f"{path} lists {photo} under {first.name} and {location.name}, whose risks differ.")
        if finding and len(photos) == 1 and uses[photos[0]] == 1:
            location.captioned[photos[0]] = finding
        else:
            location.scenes += [photo for photo in photos if photo not in location.scenes]
            location.findings += [finding] if finding and finding not in location.findings else []
    for location in locations.values():
        # Its other findings may show in those photos too, so they are scenes after all.
        if location.findings and not location.scenes:
            location.scenes, location.findings = (
                list(location.captioned),
                list(dict.fromkeys([*location.captioned.values(), *location.findings])),
            )
            location.captioned = {}
        # The alignment sheet knows a finding only by its words.
        if twice := [text for text, count in Counter(f.text for f in location.findings).items() if count > 1]:
            raise InputError(f"{path}: {location.name} has {twice[0]!r} twice, with other details. Word them apart.")
    return list(locations.values())


def word(kind: type[Word], cell: str, where: str) -> Word | None:
    try:
        return kind(cell) if cell else None
    except ValueError:
        raise InputError(f"{where}: {cell!r} is not one of {', '.join(kind)}.") from None


def plain(text: str) -> str:
    """A finding as it is matched from one sheet to another."""
    return " ".join(text.split())


def _photos(cell: str, folder: Path, where: str) -> dict[Path, str]:
    """Returns the files that a cell names, each with its name there."""
    files = {locate(folder, name): name for name in map(str.strip, cell.replace("\n", ";").split(";")) if name}
    if missing := [name for file, name in files.items() if not os.path.isfile(file)]:  # noqa: PTH113
        raise InputError(f"{where}: there is no photo {missing[0]}. Paths start beside the sheet.")
    return {file.resolve(): name for file, name in files.items()}


def _position(row: Cells, where: str) -> tuple[float, float] | None:
    try:
        return parse_position(row)
    except ValueError as error:
        raise InputError(f"{where}: {error}.") from None


def _finding(row: Cells, where: str) -> Finding | None:
    details = word(Category, row["category"], where), word(Risk, row["severity"], where), row["recommendation"]
    return Finding(plain(row["finding"]), *details) if row["finding"] else None
