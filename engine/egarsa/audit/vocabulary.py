"""Risk levels and LGED's twelve hazard categories."""

import math
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Self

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


class Category(_AnyCase):
    VISION_OBSTRUCTION = "vision_obstruction"
    PEDESTRIAN_FACILITIES = "pedestrian_facilities"
    SHOULDER_CONDITION = "shoulder_condition"
    ROADSIDE_SEVERITY = "roadside_severity"
    ROAD_MARKINGS = "road_markings"
    INTERSECTION = "intersection"
    EMBANKMENT_SAFETY = "embankment_safety"
    SPEED_MANAGEMENT = "speed_management"
    TRAFFIC_SIGNS = "traffic_signs"
    SKID_RESISTANCE = "skid_resistance"
    DRAINAGE = "drainage"
    BUS_STOPPAGE = "bus_stoppage"

    @property
    def label(self) -> str:
        return self.value.replace("_", " ").capitalize()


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
