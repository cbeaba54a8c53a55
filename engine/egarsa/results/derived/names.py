"""A name by which a person can find a place."""

import re
from collections.abc import Iterable

from egarsa.domain import before_chainage, chainage_text
from egarsa.results.store.schema import SegmentRow

# Fields that hold a road's name, the preferred first. Letter case and punctuation do not count.
NAME_FIELDS = ("roadname", "rdname", "streetname", "name", "nameen", "fullname", "roadnam", "ref", "roadno", "roadcode")


def name_fields(columns: Iterable[str]) -> list[str]:
    plain = {re.sub("[^a-z]", "", column.lower()): column for column in columns}
    return [plain[name] for name in NAME_FIELDS if name in plain]


def place_name(segment: SegmentRow, fields: list[str]) -> str:
    """The road's name and the segment's start. An id that the user chose stays beside the name."""
    names = (str(segment.attributes[field] or "").strip() for field in fields)
    name = next(filter(None, names), segment.road)
    if name != segment.road and not re.fullmatch(r"feature -?\d+", segment.road):
        name = f"{name} ({segment.road})"
    return before_chainage(f"{name}, ") + chainage_text(segment.from_m)
