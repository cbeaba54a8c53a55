"""Merging High segments into ranked stretches."""

import math
from collections.abc import Iterator
from itertools import groupby
from statistics import median

from egarsa.audit.vocabulary import CATEGORIES, LEVELS, SEVERITY_ORDER, Risk, worst_severities
from egarsa.domain import span_text
from egarsa.errors import InputError
from egarsa.geo.lines import joined_lines
from egarsa.results.derived.segments import joined_credits, oldest
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import SegmentRow, Settings, StretchRow

# With fewer frames or metres than these, a stretch's evidence is thin, and it ranks below all that are well seen.
WELL_SEEN_FRAMES, WELL_SEEN_M = 2, 50
MAIN_HAZARDS = 4
# Chainages are stored to the millimetre.
SLACK_M = 0.01


def set_ranking(file: ResultsFile, window_m: float | None, weight_field: str | None) -> None:
    """None keeps a setting, and an empty field name takes the weighting off."""
    if window_m is not None:
        if not 10 <= window_m <= 100_000:
            raise InputError(f"The window is in metres, from 10 to 100,000, not {window_m:g}.")
        file.change(Settings, {"window_m": window_m})
    if weight_field is not None:
        column = _weight_column(file, weight_field) if weight_field else None
        if column:
            _weights(file, column)
        file.change(Settings, {"weight": column})


def refresh_stretches(file: ResultsFile) -> None:
    settings, segments = file.settings(), file.rows(SegmentRow, risk=Risk.HIGH)
    weights = _weights(file, settings.weight) if settings.weight else None
    for segment in segments:
        segment.attributes = {"weight": weights and weights[segment.fid - 1]}
    groups = sorted((part for run in _runs(segments) for part in _cut(run, settings.window_m)), key=_standing)
    lines = joined_lines(file.geometries([s for group in groups for s in group]), list(map(len, groups)))
    file.replace_layer(StretchRow, list(map(_stretch_row, range(1, len(groups) + 1), groups)), lines)
    file.change(SegmentRow, {"rank": None}, risk=["Low", "Medium"])
    for rank, group in enumerate(groups, 1):
        for segment in group:
            segment.rank = rank
    file.save(segments, ["rank"])


def _runs(segments: list[SegmentRow]) -> Iterator[list[SegmentRow]]:
    """Segments are numbered along their route, so a gap in the numbers is road that is not High."""
    for _, run in groupby(enumerate(segments), lambda item: (item[1].road, item[1].route, item[1].fid - item[0])):
        yield [segment for _, segment in run]


def _cut(run: list[SegmentRow], window_m: float) -> list[list[SegmentRow]]:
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


def _standing(segments: list[SegmentRow]) -> tuple[object, ...]:
    """Sorts the most urgent first."""
    weight = _weight(segments)
    priority = round(_score(segments), 1) * (1 if weight is None else weight)
    severe = worst_severities([segment.severities for segment in segments]).count(Risk.HIGH)
    return _is_thin(segments), -round(priority, 6), -severe, -_total(segments, "n_frames"), segments[0].fid


def _stretch_row(rank: int, segments: list[SegmentRow]) -> StretchRow:
    first, last = segments[0], segments[-1]
    worst = max(segments, key=lambda segment: segment.score or 0)
    return StretchRow(
        rank=rank,
        from_m=first.from_m,
        to_m=last.to_m,
        chainage=span_text(first.from_m, last.to_m),
        length_m=round(_length(first, last), 3),
        score=_score(segments),
        weight=_weight(segments),
        evidence="thin" if _is_thin(segments) else "well seen",
        hazards=_main_hazards(segments),
        captured=oldest(s.captured for s in segments),
        credit=joined_credits(s.credit for s in segments),
        severities=worst_severities([s.severities for s in segments]),
        **{name: getattr(worst, name) for name in ("road", "route", "advice", "frame_id", "model", "model_note")},
        **{name: _total(segments, name) for name in ("n_frames", "n_high", "n_reviewed")},
    )


def _main_hazards(segments: list[SegmentRow]) -> str | None:
    """The most severe, and of those the most widespread."""
    found = []
    for index, category in enumerate(CATEGORIES):
        if seen := [SEVERITY_ORDER[s.severities[index]] for s in segments if s.severities[index] in LEVELS]:
            found.append((-max(seen), -len(seen), f"{category.label} ({LEVELS[max(seen) - 1]})"))
    return "; ".join(text for *_, text in sorted(found)[:MAIN_HAZARDS]) or None


def _length(first: SegmentRow, last: SegmentRow) -> float:
    return last.to_m - first.from_m


def _total(segments: list[SegmentRow], name: str) -> int:
    return sum(getattr(segment, name) for segment in segments)


def _is_thin(segments: list[SegmentRow]) -> bool:
    return _total(segments, "n_frames") < WELL_SEEN_FRAMES or _length(segments[0], segments[-1]) < WELL_SEEN_M - SLACK_M


def _score(segments: list[SegmentRow]) -> float:
    """The mean over all their frames."""
    return sum(segment.score * segment.n_frames for segment in segments) / _total(segments, "n_frames")


def _weight(segments: list[SegmentRow]) -> float | None:
    if segments[0].attributes["weight"] is None:
        return None
    return sum(s.attributes["weight"] * _length(s, s) for s in segments) / _length(segments[0], segments[-1])


def _weight_column(file: ResultsFile, field: str) -> str:
    columns = file.other_columns(SegmentRow)
    for column in columns:
        if column.lower() in (field.lower(), f"src_{field.lower()}"):
            return column
    raise InputError(f"The roads have no field {field}. Their fields are: {', '.join(columns) or 'none'}.")


def _weights(file: ResultsFile, column: str) -> list[float]:
    """A road with no figure gets the median: unknown traffic is not no traffic."""
    given: list[float | None] = []
    for road, value in file.values(SegmentRow, ["road", column]):
        text = "" if value is None else str(value).strip()
        try:
            weight = float(text) if text else None
        except ValueError:
            weight = math.nan
        if weight is not None and not 0 <= weight < math.inf:
            raise InputError(f"A weight must be a number, 0 or more, and {column} is {text!r} on {road}.")
        given.append(weight)
    if not (known := [weight for weight in given if weight is not None]):
        raise InputError(f"The field {column} is empty on every road, so it cannot weight the ranking.")
    usual = median(known)
    return [usual if weight is None else weight for weight in given]
