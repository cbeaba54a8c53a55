"""Risk levels and LGED's twelve hazard categories. `vocabulary.json` declares them, for the plugin too."""

import json
import math
from collections.abc import Iterable, Sequence
from enum import StrEnum
from importlib.resources import files
from typing import TYPE_CHECKING, Self

VOCABULARY = json.loads((files("egarsa.audit") / "vocabulary.json").read_bytes())

# One number for each risk level, in the order Low, Medium, High.
PerLevel = tuple[float, float, float]
NO_OFFSETS: PerLevel = (0.0, 0.0, 0.0)


class _AnyCase(StrEnum):
    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        wanted = str(value).strip().lower().replace(" ", "_")
        return next((member for member in cls if member.value.lower() == wanted), None)


class Risk(_AnyCase):
    """A location's risk or a hazard's severity. Compare by `rank`: as text, High sorts first."""

    LOW = "Low"
    MEDIUM = "Medium"
    HIGH = "High"

    @property
    def rank(self) -> int:
        return LEVELS.index(self)


LEVELS = tuple(Risk)


class _Category(_AnyCase):
    @property
    def label(self) -> str:
        return VOCABULARY["categories"][self]["label"]

    @property
    def field(self) -> str:
        """Its field in a results file."""
        return VOCABULARY["categories"][self]["field"]


if TYPE_CHECKING:
    # A type checker cannot read the members from the data file.
    class Category(_Category):
        _ = ""
else:
    Category = _Category("Category", {name.upper(): name for name in VOCABULARY["categories"]}, module=__name__)

CATEGORIES = tuple(Category)
HAZARD_FIELDS = tuple(category.field for category in CATEGORIES)
# A hazard that was looked for and not reported. It may still be there.
NOT_SEEN: str = VOCABULARY["not_seen"]["name"]
# These rise from what is unknown to what is worst.
SEVERITY_ORDER: dict[str | None, int] = {name: rank for rank, name in enumerate((None, NOT_SEEN, *LEVELS), -1)}
# For each category in turn, its worst severity, NOT_SEEN, or None where nothing is known.
Severities = tuple[str | None, ...]
UNKNOWN_SEVERITIES: Severities = (None,) * len(CATEGORIES)


def worst_severities(rows: Sequence[Severities]) -> Severities:
    if len(rows) < 2:
        return rows[0] if rows else UNKNOWN_SEVERITIES
    return tuple(max(column, key=SEVERITY_ORDER.__getitem__) for column in zip(*rows, strict=True))


def worst(levels: Iterable[Risk]) -> Risk | None:
    return max(levels, key=lambda level: level.rank, default=None)


def counting_rule(severities: Iterable[Risk | None]) -> Risk:
    """The paper's rule of thumb: no High hazard is Low, one is Medium, more is High."""
    return LEVELS[min(2, sum(severity is Risk.HIGH for severity in severities))]


def probabilities(logits: Sequence[float], offsets: PerLevel = NO_OFFSETS) -> PerLevel:
    """Softmax over the three levels. The values rank locations; they are not calibrated."""
    shifted = [logit + offset for logit, offset in zip(logits, offsets, strict=True)]
    low, medium, high = (math.exp(value - max(shifted)) for value in shifted)
    total = low + medium + high
    return low / total, medium / total, high / total


def likeliest(logits: Sequence[float], offsets: PerLevel = NO_OFFSETS) -> Risk:
    """The level with the largest shifted logit. A tie, common in bf16, goes to the worse level."""
    return max(reversed(LEVELS), key=lambda level: logits[level.rank] + offsets[level.rank])
