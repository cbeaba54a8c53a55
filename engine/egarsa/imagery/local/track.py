"""A track: where a camera was at each moment."""

import math
from functools import cached_property
from pathlib import Path

import numpy as np

from egarsa.errors import InputError
from egarsa.geo.geodesy import GEOD, Floats, in_space
from egarsa.imagery.local.fixes import Fix

# Between two fixes that are both so long and so far apart, the vehicle could have been anywhere.
GAP_S, GAP_M = 30, 50
FASTEST_M_S = 400 / 3.6
# A heading is taken over this much track to each side.
HEADING_REACH_M = 5
# A receiver's wander can outrun a slower vehicle than this. The heading is then taken between points so far apart.
SLOW_M_S, WANDER_M = 3, 15
# A receiver finds its first fix within this time. Before that, its clock can be years out.
COLD_START_S = 600


class Track:
    def __init__(self, path: Path, given: list[Fix]) -> None:
        self.path = path
        # A receiver writes 0/0 until it has a fix.
        fixes = {time: (x, y) for time, x, y in given if x or y}
        if len(fixes) < 2:
            raise InputError(f"{path} has no track with times, so it cannot place a video.")
        self.times = np.array(sorted(fixes))
        self.began = min(time for time, _, _ in given if time >= self.times[0] - COLD_START_S)
        self.points = np.array([fixes[time] for time in self.times])
        steps_m, steps_s = GEOD.inv(*self.points[:-1].T, *self.points[1:].T)[2], np.diff(self.times)
        self.sound = ~((steps_s > GAP_S) & (steps_m > GAP_M)) & (steps_m / steps_s <= FASTEST_M_S)
        self.along = np.concatenate([[0], steps_m.cumsum()])
        # The unbroken run of sound steps that each step is part of, as metres along the track.
        breaks = np.concatenate([[-1], np.flatnonzero(~self.sound), [len(steps_m)]])
        run = breaks.searchsorted(np.arange(len(steps_m)))
        self.run_from, self.run_to = self.along[breaks[run - 1] + 1], self.along[breaks[run]]

    def overlap_s(self, start: float, end: float) -> float:
        return max(0.0, min(end, self.times[-1]) - max(start, self.times[0]))

    def knows(self, times: Floats) -> np.ndarray:
        return (self.times[0] <= times) & (times <= self.times[-1]) & self.sound[self._steps(times)]

    def metres_at(self, times: Floats) -> Floats:
        return np.interp(times, self.times, self.along)

    def places_at(self, times: Floats) -> list[tuple[float, float, float | None]]:
        """Longitude, latitude and the direction of travel, which a vehicle that never moves lacks."""
        metres, steps = self.metres_at(times), self._steps(times)
        marks, is_slow = self._progress
        legs = marks.searchsorted(steps, "right") - 1
        behind_m = np.where(is_slow[legs], self.along[marks[(legs - 1).clip(0)]], metres - HEADING_REACH_M)
        ahead_m = np.where(is_slow[legs], self.along[marks[legs + 1]], metres + HEADING_REACH_M)
        behind = self._points(np.maximum(behind_m, self.run_from[steps]))
        ahead = self._points(np.minimum(ahead_m, self.run_to[steps]))
        courses, _, baselines = GEOD.inv(behind[0], behind[1], ahead[0], ahead[1])
        headings = [c % 360 if b > 2 else None for c, b in zip(courses.tolist(), baselines.tolist(), strict=True)]
        longitudes, latitudes = self._points(metres)
        return list(zip(longitudes.tolist(), latitudes.tolist(), headings, strict=True))

    @cached_property
    def _progress(self) -> tuple[np.ndarray, np.ndarray]:
        """The fixes that lie `WANDER_M` from the one chosen before, and whether the way to the next of them is slow."""
        points, marks = in_space(self.points).tolist(), [0]
        for index, point in enumerate(points[1:], 1):
            if math.dist(point, points[marks[-1]]) >= WANDER_M or index == len(points) - 1:
                marks.append(index)
        metres = GEOD.line_lengths(*self.points[marks].T)
        return np.array(marks), metres < SLOW_M_S * np.diff(self.times[marks])

    def _steps(self, times: Floats) -> np.ndarray:
        return (self.times.searchsorted(times, "right") - 1).clip(0, len(self.sound) - 1)

    def _points(self, metres: Floats) -> list[Floats]:
        return [np.interp(metres, self.along, values) for values in self.points.T]
