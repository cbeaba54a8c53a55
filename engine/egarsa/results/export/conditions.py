"""An export's conditions, such as crashes>0. Each is a field, a comparison and a value, and is never run as SQL."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from egarsa.audit.vocabulary import SEVERITY_ORDER
from egarsa.errors import InputError
from egarsa.io.cells import parse_number
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import Row, columns

COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
RANKS = {name.lower(): rank for name, rank in SEVERITY_ORDER.items() if name}
CHAINAGE, DATE = re.compile(r"\d+\+\d{3}"), re.compile(r"\d{4}-\d\d")


def meeting(file: ResultsFile, kind: type[Row], rows: list[Any], conditions: Sequence[str]) -> list[Any]:
    names = {name.lower(): name for name in (*columns(kind), *file.other_columns(kind))}
    for condition in conditions:
        parts = re.fullmatch(r"\s*(.+?)\s*(<=|>=|!=|=|<|>)\s*(.*?)\s*", condition)
        if not parts or parts[1].lower() not in names:
            raise InputError(f"{condition!r} must compare a field of the {kind.table} with a value, as in crashes>0.")
        values = dict(file.values(kind, ["fid", names[parts[1].lower()]]))
        compare, wanted = COMPARISONS[parts[2]], parts[3].strip("'\"")
        try:
            rows = [row for row in rows if _compared(compare, values[row.fid], wanted)]
        except ValueError:
            raise InputError(
                f"In {condition!r}, the field holds numbers or levels, and {wanted!r} is not one."
            ) from None
    return rows


def _compared(compare: Callable[[Any, Any], bool], value: object, wanted: str) -> bool:
    if value is None:
        return False
    if isinstance(value, int | float):
        return compare(value, float(wanted))
    text, wanted = str(value).lower(), wanted.lower()
    if compare not in (operator.eq, operator.ne) and text in RANKS and wanted not in RANKS:
        raise ValueError(wanted)
    if compare in (operator.eq, operator.ne) or DATE.match(text) or (limit := _amount(wanted)) is None:
        return compare(text, wanted)
    return (amount := _amount(text)) is not None and compare(amount, limit)


def _amount(text: str) -> float | None:
    """Levels, chainages and numbers that are held as text do not sort by their letters."""
    if text in RANKS:
        return RANKS[text]
    try:
        return float(chainage[0].replace("+", "")) if (chainage := CHAINAGE.match(text)) else parse_number(text)
    except ValueError:
        return None
