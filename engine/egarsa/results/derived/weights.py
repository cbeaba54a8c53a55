"""The settings of the ranking: the longest site, and the field that weights it."""

import math

import numpy as np

from egarsa.errors import InputError
from egarsa.io.cells import parse_number, refuse_doubtful_numbers
from egarsa.planning.smoothing import Floats
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import SegmentRow, Settings


def set_ranking(file: ResultsFile, window_m: float | None, weight_field: str | None) -> None:
    """None keeps a setting, and an empty field name takes the weighting off."""
    if window_m is not None:
        if not 10 <= window_m <= 100_000:
            raise InputError(f"The window is in metres, from 10 to 100,000, not {window_m:g}.")
        file.change(Settings, {"window_m": window_m})
    if weight_field is not None:
        column = own_column(file, weight_field) if weight_field else None
        if column:
            read_weights(file, column)
        file.change(Settings, {"weight": column})


def own_column(file: ResultsFile, field: str) -> str:
    """Finds the segments' column for a field of the user's, in any letter case."""
    columns = file.other_columns(SegmentRow)
    for column in columns:
        if column.lower() in (field.lower(), f"src_{field.lower()}"):
            return column
    raise InputError(f"The roads have no field {field}. Their fields are: {', '.join(columns) or 'none'}.")


def read_weights(file: ResultsFile, column: str) -> Floats:
    """Returns each segment's weight. A road with no figure gets the median: unknown traffic is not no traffic."""
    given, values = [], file.values(SegmentRow, ["road", column])
    try:
        refuse_doubtful_numbers(list({value.strip() for _, value in values if isinstance(value, str)}))
    except ValueError as fault:
        raise InputError(f"In the field {column}, {fault}.") from None
    for road, value in values:
        text = "" if value is None else str(value).strip()
        try:
            weight = (value if isinstance(value, int | float) else parse_number(text)) if text else None
        except ValueError:
            weight = math.nan
        if weight is not None and not 0 <= weight < math.inf:
            raise InputError(f"A weight must be a number, 0 or more, and {column} is {text!r} on {road}.")
        given.append(weight)
    weights = np.array(given, float)
    if np.isnan(weights).all():
        raise InputError(f"The field {column} is empty on every road, so it cannot weight the ranking.")
    return np.nan_to_num(weights, nan=np.nanmedian(weights))
