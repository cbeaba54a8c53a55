"""What the model would score each segment on average, given all the frames on its route.

Scores are pooled as normal deviates: the probit of score / 100. There, the noise is about the same at every level,
and no interval passes 0 or 100.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from egarsa.planning.smoothing import USUAL_SHARE, Floats, Process, Smoothed, fit, smooth

Integers = NDArray[np.intp]

# Scores are kept so far from 0 and 100, whose probits are infinite.
SCORE_MARGIN = 0.5
# With fewer segments than this that have an answer, the defaults stand in for a fit.
FEWEST_TO_FIT = 40
DEFAULT_RANGE_M, DEFAULT_VARIANCE = 300.0, 0.5
# A model that scores every frame alike still gets an interval.
LEAST_VARIANCE = 0.02
# At least this share of the frames' variance is taken to be real. Where neighbours are unrelated, a plain fit would
# take all of it for noise. What the neighbours do not explain of it is each segment's own.
LEAST_REAL_SHARE = 0.56
LEAST_OWN_SHARE = 0.03
# A model's errors are shared over less road than the risk is, and so they shorten the fitted range.
RANGE_FACTOR = 1.4
# The prior chance that a segment is a black spot, and the variance of a black spot's height over the frames' variance.
SPOT_CHANCE, SPOT_VARIANCE = 0.005, 4.0
# A reviewed frame counts as so many answers.
REVIEW_WEIGHT = 3
# The score that stands for Low, Medium and High where the model gave that level to no frame.
TYPICAL_SCORES = (15.0, 55.0, 88.0)
LOW, MEDIUM, HIGH, UNKNOWN = 0, 1, 2, -1
Z_90 = 1.645


@dataclass(frozen=True)
class Segments:
    """All of an audit's segments, rated or not, in order along their routes."""

    # A number that is the same for the segments of one route.
    route: Integers
    from_m: Floats
    to_m: Floats
    stations: Integers

    @property
    def length_m(self) -> Floats:
        return self.to_m - self.from_m


@dataclass(frozen=True)
class Frames:
    """An audit's rated frames."""

    # The index of each frame's segment.
    segment: Integers
    # The model's score, or NaN where only a person rated the frame.
    score: Floats
    # The model's level and the reviewer's: LOW, MEDIUM, HIGH or UNKNOWN.
    level: Integers
    verdict: Integers


@dataclass(frozen=True)
class Estimate:
    """Each segment's normal deviate. Unrated segments have one too, by which an audit chooses its next frames."""

    process: Process
    mean: Floats
    deviation: Floats
    rated: NDArray[np.bool_]
    shared: Smoothed
    # How much of each segment's estimate follows the process, and not its own frames.
    pooled_share: Floats

    @property
    def spread(self) -> float:
        """The standard deviation of what is real."""
        return float(np.sqrt(self.process.variance + _own_variance(self.process) / 2))

    def score(self, deviate: Floats) -> Floats:
        """Returns the mean score of many frames of a place, over their noise."""
        return 100 * ndtr(deviate / self._noise_scale)

    def deviate(self, score: Floats) -> Floats:
        return ndtri(score / 100) * self._noise_scale

    def interval(self, mean: Floats, deviation: Floats) -> tuple[Floats, Floats]:
        """Returns the ends of the 90% interval, as scores."""
        return self.score(mean - Z_90 * deviation), self.score(mean + Z_90 * deviation)

    @property
    def _noise_scale(self) -> float:
        return float(np.sqrt(1 + self.process.nugget - _own_variance(self.process)))


def fit_process(segments: Segments, frames: Frames) -> Process:
    """Fits to the model's answers alone, so that a review changes only its own route."""
    answered = frames.level != UNKNOWN
    values, owners = deviates(frames.score[answered]), frames.segment[answered]
    counts = np.bincount(owners, minlength=len(segments.route))
    seen = np.flatnonzero(counts)
    if len(seen) < FEWEST_TO_FIT:
        mean, total = (values.mean(), values.var()) if len(values) else (0.0, 0.0)
        total = max(float(total), DEFAULT_VARIANCE)
        return Process(float(mean), USUAL_SHARE * total, DEFAULT_RANGE_M, (1 - USUAL_SHARE) * total)
    means = np.bincount(owners, values, len(counts)) / np.maximum(counts, 1)
    scatter = np.bincount(owners, (values - means[owners]) ** 2, len(counts))
    process = fit(_gaps_m(segments, seen), means[seen], counts[seen].astype(float), scatter[seen].astype(float))
    scale = max(1.0, LEAST_VARIANCE / (process.variance + process.nugget))
    return Process(process.mean, scale * process.variance, RANGE_FACTOR * process.range_m, scale * process.nugget)


def estimate(segments: Segments, frames: Frames, process: Process) -> Estimate:
    answered, reviewed = frames.level != UNKNOWN, frames.verdict != UNKNOWN
    values, weights = np.nan_to_num(deviates(frames.score)), answered.astype(float)
    pooled = _pool(segments, frames.segment, values, weights, process)
    if not reviewed.any():
        return pooled
    typical = deviates(np.array(TYPICAL_SCORES))
    for level in np.unique(frames.level[answered]):
        typical[level] = values[frames.level == level].mean()
    if len(highs := frames.segment[frames.level == HIGH]) and (frames.score[frames.level == HIGH] == 100).all():
        # With no probabilities, a typical High frame is the worst that can be. Its road is not.
        typical[HIGH] = max(pooled.mean[highs].mean(), deviates(np.array(TYPICAL_SCORES))[HIGH])
    # One part is the frame's answer, and the others are its surroundings, each moved to where the verdict allows.
    verdicts = frames.verdict[reviewed]
    own = np.where(answered, values, typical[frames.verdict])[reviewed]
    # Most road is High, so that verdict does not take back what the answer says of how bad the frame is.
    own = np.where(verdicts == HIGH, own, _as_reviewed(own, verdicts, typical))
    around = _as_reviewed(pooled.mean[frames.segment[reviewed]], verdicts, typical)
    values[reviewed], weights[reviewed] = (own + (REVIEW_WEIGHT - 1) * around) / REVIEW_WEIGHT, REVIEW_WEIGHT
    return _pool(segments, frames.segment, values, weights, process)


def _as_reviewed(values: Floats, verdicts: Integers, typical: Floats) -> Floats:
    """High means at least as bad as a typical High frame, and no more than that: most road is High."""
    least = np.array([-np.inf, typical[MEDIUM], typical[HIGH]])[verdicts]
    most = np.array([typical[LOW], typical[MEDIUM], np.inf])[verdicts]
    return values.clip(least, most)


def _pool(segments: Segments, owners: Integers, values: Floats, weights: Floats, process: Process) -> Estimate:
    size = len(segments.route)
    counts, evidence = np.bincount(owners, weights > 0, size), np.bincount(owners, weights, size)
    rated, stations = counts > 0, np.maximum(np.maximum(segments.stations, counts), 1)
    means = np.bincount(owners, weights * values, size) / np.maximum(evidence, 1)
    own = _own_variance(process) / stations
    noise = np.where(rated, (process.nugget - own * counts) / np.maximum(evidence, 1), np.inf)
    gaps_m = _gaps_m(segments, np.arange(size))
    own = own + _spot_variance(smooth(process, gaps_m, means, own + noise), means, own + noise, process)
    shared = smooth(process, gaps_m, means, own + noise)
    pooled_share = 1 - own / (own + noise)
    mean = pooled_share * shared.mean + (1 - pooled_share) * means
    deviation = np.sqrt(pooled_share**2 * shared.variance + pooled_share * own)
    return Estimate(process, mean, deviation, rated, shared, pooled_share)


def _spot_variance(shared: Smoothed, means: Floats, noise: Floats, process: Process) -> Floats:
    """More variance of its own for a segment that stands far above its neighbours, so that it is not smoothed away."""
    rated = np.isfinite(noise)
    precision = 1 / shared.variance - 1 / noise
    excess = means - (shared.mean / shared.variance - means / noise) / precision
    usual = 1 / precision + np.where(rated, noise, 0)
    wide = usual + SPOT_VARIANCE * (process.variance + process.nugget)
    odds_against = np.sqrt(wide / usual) * np.exp(excess**2 / 2 * (1 / wide - 1 / usual)) / (2 * SPOT_CHANCE)
    kept = np.where(rated & (excess > 0), (1 - usual / wide) / (1 + odds_against), 0)
    return usual * kept / (1 - kept)


def _own_variance(process: Process) -> float:
    """The part of the nugget that is real, at one station."""
    unexplained = LEAST_REAL_SHARE * (process.variance + process.nugget) - process.variance
    return max(unexplained, LEAST_OWN_SHARE * process.nugget)


def deviates(scores: Floats) -> Floats:
    return ndtri(scores.clip(SCORE_MARGIN, 100 - SCORE_MARGIN) / 100)


def _gaps_m(segments: Segments, chosen: Integers) -> Floats:
    middles = (segments.from_m + segments.to_m)[chosen] / 2
    return np.where(np.diff(segments.route[chosen], prepend=-1) == 0, np.diff(middles, prepend=0), np.inf)


def numbered(keys: Iterable[Hashable]) -> Integers:
    """Gives equal keys one number, counting from 0 in the order that they first come."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)
