"""Merging High segments into ranked stretches."""

import math
from collections.abc import Iterator
from itertools import groupby
from statistics import median

from egarsa.audit.vocabulary import Risk
from egarsa.errors import InputError
from egarsa.results.fields import HAZARD_FIELDS, NOT_SEEN, TABLES, own_columns
from egarsa.results.findings import HAZARDS, SEVERITIES, Row, oldest, worst_hazards
from egarsa.results.geopackage import GeoPackage, geometry
from egarsa.results.rows import joined, span_text

WINDOW_M = 500.0
# With fewer frames or metres than these, a stretch's evidence is thin, and it ranks below all that are well seen.
WELL_SEEN_FRAMES, WELL_SEEN_M = 2, 50
MAIN_HAZARDS = 4
# Chainages are stored to the millimetre.
SLACK_M = 0.01


def set_ranking(file: GeoPackage, window_m: float | None, weight_field: str | None) -> None:
    """None keeps a setting, and an empty field name takes the weighting off."""
    if window_m is not None:
        if not 10 <= window_m <= 100_000:
            raise InputError(f"The window is in metres, from 10 to 100,000, not {window_m:g}.")
        file.db.execute("UPDATE egarsa SET window_m = ?", (window_m,))
    if weight_field is not None:
        column = _weight_column(file, weight_field) if weight_field else None
        if column:
            _weights(file.rows("SELECT * FROM segments"), column)
        file.db.execute("UPDATE egarsa SET weight = ?", (column,))


def rank_stretches(file: GeoPackage) -> None:
    (settings,) = file.rows("SELECT window_m, weight FROM egarsa")
    segments = file.rows("SELECT * FROM segments WHERE risk = 'High' ORDER BY fid")
    weights: list[float | None] = [None] * len(segments)
    if segments and settings["weight"]:
        everywhere = file.rows("SELECT * FROM segments ORDER BY fid")
        weights = [
            w
            for w, row in zip(_weights(everywhere, settings["weight"]), everywhere, strict=True)
            if row["risk"] == Risk.HIGH
        ]
    for segment, weight in zip(segments, weights, strict=True):
        # In place of any field of the user's of the same name, which is not read from here on.
        segment |= {"weight": weight, "severe": {name for name in HAZARDS if segment[name] == "High"}}
    groups = sorted((part for run in _runs(segments) for part in _cut(run, settings["window_m"])), key=_standing)

    columns = list(TABLES["stretches"])
    rows = ([row[name] for name in columns] for row in map(_stretch_row, range(1, len(groups) + 1), groups))
    file.replace_all("stretches", columns, joined([[geometry(s["geom"]) for s in group] for group in groups]), rows)
    file.db.execute("UPDATE segments SET rank = NULL WHERE rank IS NOT NULL AND risk IS NOT 'High'")
    ranks = [(rank, s["fid"]) for rank, group in enumerate(groups, 1) for s in group if s["rank"] != rank]
    file.db.executemany("UPDATE segments SET rank = ? WHERE fid = ?", ranks)
    file.db.execute("UPDATE egarsa SET ranked = 1")


def _runs(segments: list[Row]) -> Iterator[list[Row]]:
    """Segments are numbered along their route, so a gap in the numbers is road that is not High."""
    for _, run in groupby(
        enumerate(segments), lambda item: (item[1]["road"], item[1]["route"], item[1]["fid"] - item[0])
    ):
        yield [segment for _, segment in run]


def _cut(run: list[Row], window_m: float) -> list[list[Row]]:
    """The worst window first, then the worst that does not overlap it, and so on; then what lies between them."""
    windows, end = [], 0
    for start in range(len(run)):
        reach = max(end, start + 1)
        while reach < len(run) and _length(run[start], run[reach]) <= window_m + SLACK_M:
            reach += 1
        # One that reaches no farther than the window before is only a part of that.
        if reach > end:
            windows.append((start, end := reach))
    owners: list[int | None] = [None] * len(run)
    for start, end in sorted(windows, key=lambda window: _standing(run[slice(*window)])):
        if all(owner is None for owner in owners[start:end]):
            owners[start:end] = [start] * (end - start)
    return [[run[index] for index in part] for _, part in groupby(range(len(run)), owners.__getitem__)]


def _standing(segments: list[Row]) -> tuple[object, ...]:
    """Sorts the most urgent first."""
    weight = _weight(segments)
    priority = round(_score(segments), 1) * (1 if weight is None else weight)
    severe = len(set().union(*(segment["severe"] for segment in segments)))
    return _is_thin(segments), -round(priority, 6), -severe, -_total(segments, "n_frames"), segments[0]["fid"]


def _stretch_row(rank: int, segments: list[Row]) -> Row:
    first, last = segments[0], segments[-1]
    worst = max(segments, key=lambda segment: segment["score"])
    credits = {name for segment in segments for name in (segment["credit"] or "").split("; ") if name}
    return (
        worst_hazards(segments)
        | {name: worst[name] for name in ("road", "route", "advice", "frame_id", "model", "model_note")}
        | {name: _total(segments, name) for name in ("n_frames", "n_high", "n_reviewed")}
        | {
            "rank": rank,
            "from_m": first["from_m"],
            "to_m": last["to_m"],
            "chainage": span_text(first["from_m"], last["to_m"]),
            "length_m": round(_length(first, last), 3),
            "score": _score(segments),
            "weight": _weight(segments),
            "evidence": "thin" if _is_thin(segments) else "well seen",
            "hazards": _main_hazards(segments),
            "captured": oldest(segments),
            "credit": "; ".join(sorted(credits)) or None,
        }
    )


def _main_hazards(segments: list[Row]) -> str | None:
    """The most severe, and of those the most widespread."""
    found = []
    for category, name in HAZARD_FIELDS.items():
        if seen := [SEVERITIES.index(s[name]) for s in segments if s[name] not in (None, NOT_SEEN)]:
            found.append((-max(seen), -len(seen), f"{category.label} ({SEVERITIES[max(seen)]})"))
    return "; ".join(text for *_, text in sorted(found)[:MAIN_HAZARDS]) or None


def _length(first: Row, last: Row) -> float:
    return last["to_m"] - first["from_m"]


def _total(segments: list[Row], name: str) -> int:
    return sum(segment[name] for segment in segments)


def _is_thin(segments: list[Row]) -> bool:
    return _total(segments, "n_frames") < WELL_SEEN_FRAMES or _length(segments[0], segments[-1]) < WELL_SEEN_M - SLACK_M


def _score(segments: list[Row]) -> float:
    """The mean over all their frames."""
    return sum(segment["score"] * segment["n_frames"] for segment in segments) / _total(segments, "n_frames")


def _weight(segments: list[Row]) -> float | None:
    if segments[0]["weight"] is None:
        return None
    return sum(s["weight"] * _length(s, s) for s in segments) / _length(segments[0], segments[-1])


def _weight_column(file: GeoPackage, field: str) -> str:
    columns = own_columns(file.columns("segments"))
    for column in columns:
        if column.lower() in (field.lower(), f"src_{field.lower()}"):
            return column
    raise InputError(f"The roads have no field {field}. Their fields are: {', '.join(columns) or 'none'}.")


def _weights(segments: list[Row], column: str) -> list[float]:
    """A road with no figure gets the median: unknown traffic is not no traffic."""
    given: list[float | None] = []
    for segment in segments:
        text = "" if segment[column] is None else str(segment[column]).strip()
        try:
            weight = float(text) if text else None
        except ValueError:
            weight = math.nan
        if weight is not None and not 0 <= weight < math.inf:
            raise InputError(f"A weight must be a number, 0 or more, and {column} is {text!r} on {segment['road']}.")
        given.append(weight)
    if not (known := [weight for weight in given if weight is not None]):
        raise InputError(f"The field {column} is empty on every road, so it cannot weight the ranking.")
    usual = median(known)
    return [usual if weight is None else weight for weight in given]
