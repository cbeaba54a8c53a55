"""Reading an expert's scores back, with the key."""

from collections import defaultdict
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from egarsa.errors import InputError, explain
from egarsa.evaluation.blind.page import CRITERIA, Key
from egarsa.evaluation.bootstrap import estimate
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
    whole = [marks for _, marks in sorted(by_record.items()) if len(marks) == len(key.models)]
    if not whole:
        raise InputError(f"{scores_path} has no photo whose audits are all scored.")
    cells = {model: np.array([marks[model] for marks in whole], dtype=float) for model in key.models}

    def means(sums: Floats) -> dict[str, Floats]:
        return dict(zip(QUESTIONS, sums.T / len(whole), strict=True))

    first, *others = key.models
    total = len(key.audits) // len(key.models)
    note = f"Means over the {len(whole)} of {total} photos that are fully scored, with 95% bootstrap intervals."
    return [
        Table(
            "Blind review",
            ["Model", *QUESTIONS.values()],
            [[m, *map(str, estimate(means, cells[m]).values())] for m in key.models],
            note,
        ),
        Table(
            f"Paired differences from {first}",
            ["Model", *QUESTIONS.values()],
            [[m, *map(str, estimate(means, cells[m], cells[first]).values())] for m in others],
        ),
    ]


def _read(path: Path, kind: type[M]) -> M:
    try:
        return kind.model_validate_json(path.read_text("utf-8-sig"))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text.") from error
    except ValidationError as error:
        raise InputError(f"{path} is not a review's {kind.__name__.lower()}: {explain(error):.200}.") from error
