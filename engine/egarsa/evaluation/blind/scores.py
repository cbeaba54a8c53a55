"""Reading an expert's scores back, with the key."""

from collections import defaultdict
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from egarsa.errors import InputError, explain
from egarsa.evaluation.blind.page import CRITERIA, Key
from egarsa.evaluation.bootstrap import FEWEST_LOCATIONS, estimate
from egarsa.evaluation.metrics import Floats
from egarsa.io.html_report import Table

QUESTIONS = {name: title for name, (title, _) in CRITERIA.items()} | {"risk": "Risk is right"}

M = TypeVar("M", bound=BaseModel)


class Scores(BaseModel):
    review: str
    scores: dict[str, dict[str, int]]


def score_tables(scores_path: Path, key_path: Path) -> list[Table]:
    key, given = _read(key_path, Key), _read(scores_path, Scores)
    if given.review != key.review or not set(given.scores) <= set(key.audits):
        raise InputError(f"{scores_path} comes from another review than {key_path}.")
    by_record: dict[str, dict[str, list[int]]] = defaultdict(dict)
    for name, marks in given.scores.items():
        if any(mark not in (range(2) if question == "risk" else range(1, 6)) for question, mark in marks.items()):
            raise InputError(f"{scores_path} has a score that is out of range, for the audit {name}.")
        if set(marks) >= set(QUESTIONS):
            by_record[key.audits[name].record_id][key.audits[name].model] = [marks[question] for question in QUESTIONS]
    # Only these, so that every model is judged on the same photos.
    whole = {record: marks for record, marks in sorted(by_record.items()) if len(marks) == len(key.models)}
    if not whole:
        raise InputError(f"{scores_path} has no photo whose audits are all scored.")
    # The last column counts the photos, since resamples of locations differ in their number.
    cells = {model: np.array([[*marks[model], 1] for marks in whole.values()], dtype=float) for model in key.models}
    location_of = {entry.record_id: entry.location for entry in key.audits.values()}
    locations = [location_of[record] for record in whole]
    has_intervals = len(whole) >= FEWEST_LOCATIONS

    def means(sums: Floats) -> dict[str, Floats]:
        return dict(zip(QUESTIONS, sums.T[:-1] / sums.T[-1], strict=True))

    def row(model: str, minus: Floats | None = None) -> list[str]:
        estimates = estimate(means, cells[model], minus, locations).values()
        return [model, *(str(own) if has_intervals else f"{own.value:z.3f}" for own in estimates)]

    first, *others = key.models
    note = f"Means over the {len(whole)} of {len(location_of)} photos that are fully scored. "
    if not has_intervals:
        note += "They are too few for intervals."
    elif len({location.casefold() for location in locations if location}) >= FEWEST_LOCATIONS:
        note += "The 95% intervals resample whole locations."
    else:
        note += "The key has few or no locations, so the 95% intervals are too narrow if photos share a place."
    header = ["Model", *QUESTIONS.values()]
    return [
        Table("Blind review", header, [row(model) for model in key.models], note),
        Table(f"Paired differences from {first}", header, [row(model, cells[first]) for model in others]),
    ]


def _read(path: Path, kind: type[M]) -> M:
    try:
        return kind.model_validate_json(path.read_text("utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text.") from error
    except ValidationError as error:
        raise InputError(f"{path} is not a review's {kind.__name__.lower()}: {explain(error):.200}.") from error
