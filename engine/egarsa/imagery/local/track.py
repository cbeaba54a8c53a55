"""A track: where a camera was at each moment."""

from pathlib import Path

import numpy as np

from egarsa.errors import InputError
from egarsa.geo.geodesy import GEOD, Floats
from egarsa.imagery.local.fixes import Fix

# Between two fixes that are both so long and so far apart, the vehicle could have been anywhere.
GAP_S, GAP_M = 30, 50
FASTEST_M_S = 400 / 3.6
# A heading is taken over this much track to each side.
HEADING_REACH_M = 5


class Track:
    def __init__(self, path: Path, given: list[Fix]) -> None:
        self.path = path
        # A receiver writes 0/0 until it has a fix.
        fixes = {time: (x, y) for time, x, y in given if x or y}
        if len(fixes) < 2:
            raise InputError(f"{path} has no track with times, so it cannot place a video.")
        self.times = np.array(sorted(fixes))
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
        behind = self._points(np.maximum(metres - HEADING_REACH_M, self.run_from[steps]))
        ahead = self._points(np.minimum(metres + HEADING_REACH_M, self.run_to[steps]))
        courses, _, baselines = GEOD.inv(behind[0], behind[1], ahead[0], ahead[1])
        headings = [c % 360 if b > 2 else None for c, b in zip(courses.tolist(), baselines.tolist(), strict=True)]
        longitudes, latitudes = self._points(metres)
        return list(zip(longitudes.tolist(), latitudes.tolist(), headings, strict=True))

    def _steps(self, times: Floats) -> np.ndarray:
        return (self.times.searchsorted(times, "right") - 1).clip(0, len(self.sound) - 1)

    def _points(self, metres: Floats) -> list[Floats]:
        return [np.interp(metres, self.along, values) for values in self.points.T]
