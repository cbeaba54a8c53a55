"""A district's true risk, and what a model that is right for 73% of frames answers.

True risk z is a unit Gaussian process along each road. The model sees 0.66 z + 0.75 e, where 30% of the variance of
its error e is shared along some 200 m. It says High for 57% of frames, and almost never Low.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtri, softmax

from egarsa.audit.vocabulary import CATEGORIES
from egarsa.planning.estimate import UNKNOWN, Frames, Integers, Segments
from egarsa.planning.smoothing import Floats

SPACING_M, STATIONS_A_SEGMENT = 50.0, 2
SIGNAL, ERROR, SHARED_ERROR, ERROR_RANGE_M = 0.66, 0.75, 0.3, 200.0
# The truth is Low for 1.4% of the road and High for 59%, as in the paper's training set.
TRUE_LIMITS = ndtri(np.array([0.014, 0.41]))
# For each category: the share of frames that have it, and the share of those in which it is High.
HAZARD_SHARES = {
    "road_markings": (0.93, 0.1),
    "shoulder_condition": (0.9, 0.3),
    "roadside_severity": (0.85, 0.45),
    "vision_obstruction": (0.8, 0.2),
    "pedestrian_facilities": (0.25, 0.35),
    "traffic_signs": (0.15, 0.0),
    "speed_management": (0.08, 0.0),
    "intersection": (0.07, 0.2),
    "embankment_safety": (0.04, 0.6),
    "drainage": (0.05, 0.0),
    "skid_resistance": (0.03, 0.0),
    "bus_stoppage": (0.03, 0.0),
}


@dataclass
class District:
    """Each array has a value for each station. Every road is a whole number of segments long."""

    road: Integers
    true_risk: Floats
    # The model's error that stays with the place, however often it is surveyed.
    lasting_error: Floats

    @classmethod
    def draw(cls, seed: int, road_segments: Integers, range_m: float) -> "District":
        """With a `range_m` of 0, neighbours are unrelated."""
        chance = np.random.default_rng([seed, 0])
        road = np.repeat(np.arange(len(road_segments)), STATIONS_A_SEGMENT * road_segments)
        return cls(road, along_roads(chance, road, range_m), along_roads(chance, road, ERROR_RANGE_M))

    @property
    def segments(self) -> Segments:
        route = self.road[::STATIONS_A_SEGMENT]
        length_m = STATIONS_A_SEGMENT * SPACING_M
        from_m = length_m * (np.arange(len(route)) - route.searchsorted(route))
        return Segments(route, from_m, from_m + length_m, np.full(len(route), STATIONS_A_SEGMENT))

    @property
    def true_levels(self) -> Integers:
        return TRUE_LIMITS.searchsorted(self.true_risk)

    def survey(self, seed: int) -> Floats:
        """Returns the model's logits for Low, Medium and High at each station."""
        return self._logits(np.random.default_rng([seed, 1]).standard_normal(len(self.road)))

    def mean_scores(self) -> Floats:
        """Returns what the model would score each segment on average, over many surveys."""
        noises, weights = np.polynomial.hermite_e.hermegauss(21)
        by_station = np.average([scores(self._logits(noise)) for noise in noises], axis=0, weights=weights)
        return by_segment(by_station)

    def hazards(self, seed: int) -> Integers:
        """Returns each category's severity at each station: 0 for not seen, and then Low, Medium and High."""
        chance, columns = np.random.default_rng([seed, 2]), []
        for category in CATEGORIES:
            share, high_share = HAZARD_SHARES[category]
            own = along_roads(chance, self.road, 40 if category in ("intersection", "bus_stoppage") else 250)
            strength = 0.35 * self.true_risk + 0.8 * own + 0.487 * chance.standard_normal(len(own))
            limits = -ndtri(share * np.array([1, max(0.85, high_share), high_share]))
            columns.append(limits.searchsorted(strength))
        return np.column_stack(columns)

    def _logits(self, noise: Floats | float) -> Floats:
        error = SHARED_ERROR**0.5 * self.lasting_error + (1 - SHARED_ERROR) ** 0.5 * noise
        seen = SIGNAL * self.true_risk + ERROR * error
        return np.column_stack([-2.2 * (seen + 2.4), np.zeros(len(seen)), 2 * (seen + 0.125)])


def road_lengths(seed: int, total_km: float, longest_km: float = 15) -> Integers:
    """Returns each road's number of segments: many short roads, and a few long ones."""
    draws = np.random.default_rng([seed, 3]).lognormal(2.7, 1.1, round(10 * total_km))
    lengths = draws.round().clip(1, 10 * longest_km).astype(int)
    return lengths[: lengths.cumsum().searchsorted(10 * total_km) + 1]


def along_roads(chance: np.random.Generator, road: Integers, range_m: float) -> Floats:
    """A unit Gaussian process with an exponential kernel, drawn afresh for each road."""
    decay = np.exp(-SPACING_M / range_m) if range_m else 0.0
    starts = np.flatnonzero(np.diff(road, prepend=-1))
    shocks = chance.standard_normal(len(road))
    shocks[np.diff(road, prepend=-1) == 0] *= (1 - decay**2) ** 0.5
    return np.concatenate([lfilter([1], [1, -decay], part) for part in np.split(shocks, starts[1:])])


def scores(logits: Floats) -> Floats:
    return softmax(logits, axis=1) @ np.array([0, 50, 100])


def by_segment(values: Floats) -> Floats:
    return values.reshape(-1, STATIONS_A_SEGMENT).mean(axis=1)


def rated_frames(logits: Floats, audited: Integers | None = None, verdicts: Integers | None = None) -> Frames:
    """The frames at the `audited` stations, or at all. `verdicts` has a level or UNKNOWN for each station."""
    audited = np.arange(len(logits)) if audited is None else audited
    verdicts = np.full(len(logits), UNKNOWN) if verdicts is None else verdicts
    return Frames(
        audited // STATIONS_A_SEGMENT, scores(logits[audited]), logits[audited].argmax(axis=1), verdicts[audited]
    )
