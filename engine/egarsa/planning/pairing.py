"""Setting a later survey's answers beside what an earlier one expects of the same road, seen the same way.

A bend can be blind from one side only, and the other way along a divided road is another carriageway.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from egarsa.planning.context import NONE, REDRAWN_M, alongside_which_way, directions
from egarsa.planning.estimate import UNKNOWN, Estimate, Frames, Integers, Segments, deviates, estimate
from egarsa.planning.smoothing import Floats, Process


@dataclass(frozen=True)
class Answers:
    """One survey's frames, with their places and directions."""

    segments: Segments
    # The segments' lines, in metres.
    lines: Any
    frames: Frames
    # Each frame's chainage and compass heading. The heading may be NaN.
    chain_m: Floats
    heading: Floats

    def weights_each_way(self) -> tuple[Floats, Floats]:
        """How much each answer counts with the chainage, and against it. With no heading, it is half for each."""
        owners = self.frames.segment
        east, north = directions(self.lines[owners], self.chain_m - self.segments.from_m[owners]).T
        angle = np.radians(self.heading)
        ahead = (1 + np.sign(np.nan_to_num(east * np.sin(angle) + north * np.cos(angle)))) / 2
        answered = self.frames.level != UNKNOWN
        return ahead * answered, (1 - ahead) * answered


@dataclass(frozen=True)
class Pairs:
    """Each array has a value for each later segment. The deviates are NaN where nothing can be compared."""

    # The earlier segments at five points along it.
    matches: Integers
    before: Floats
    old_deviation: Floats
    # The mean of the later answers that can be compared, and their number.
    answers: Floats
    frames: Floats
    # Both surveys have answers here, and they face opposite ways.
    is_opposite: np.ndarray


def pair(earlier: Answers, later: Answers, process: Process) -> Pairs:
    matches, same_way = alongside_which_way(later.lines, earlier.lines, REDRAWN_M)
    forward, backward = (_by_the_model(earlier, weights > 0, process) for weights in earlier.weights_each_way())
    size, values = len(later.lines), np.nan_to_num(deviates(later.frames.score))
    frames, all_frames, before, old_deviation, answers = np.zeros((5, size))
    for is_forward, weights in zip((same_way, ~same_way), later.weights_each_way(), strict=True):
        usable = (matches != NONE) & np.where(is_forward, forward.rated[matches], backward.rated[matches])
        is_paired, count = usable.mean(axis=1) > 0.5, np.bincount(later.frames.segment, weights, size)
        shares = usable * (is_paired * count / usable.sum(axis=1).clip(min=1))[:, None]
        before += (shares * np.where(is_forward, forward.mean[matches], backward.mean[matches])).sum(axis=1)
        old_deviation += (shares * np.where(is_forward, forward.deviation[matches], backward.deviation[matches])).sum(1)
        answers += is_paired * np.bincount(later.frames.segment, weights * values, size)
        frames += is_paired * count
        all_frames += count
    was_rated = ((matches != NONE) & (forward.rated | backward.rated)[matches]).mean(axis=1) > 0.5
    divisor, is_opposite = np.where(frames, frames, np.nan), was_rated & (all_frames > 0) & (frames == 0)
    return Pairs(matches, before / divisor, old_deviation / divisor, answers / divisor, frames, is_opposite)


def _by_the_model(survey: Answers, chosen: np.ndarray, process: Process) -> Estimate:
    frames = survey.frames
    own = Frames(frames.segment[chosen], frames.score[chosen], frames.level[chosen], np.full(chosen.sum(), UNKNOWN))
    return estimate(survey.segments, own, process)
