"""A Gaussian process along routes with an exponential kernel: its exact smoother and its fit, in linear time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# The fit tries each of these ranges with each of these shares of the variance.
RANGES_M = np.geomspace(50, 5000, 15)
SHARES = np.linspace(0.05, 0.95, 19)
# Frames that lie far apart say nothing of the share, and a plain fit then often finds almost no noise. So the share has
# a beta prior around this value. It is weak, and a full survey outweighs it.
USUAL_SHARE, PRIOR_WEIGHT = 0.6, 5
# It reads at most so many pieces of so many points, spread over the audit. More would hardly change it.
MOST_PIECES, PIECE_POINTS = 100, 100


@dataclass(frozen=True)
class Process:
    mean: float
    # The variance that neighbours share, and the distance at which their correlation has fallen to 1 / e.
    variance: float
    range_m: float
    # The variance of one frame around the process.
    nugget: float


@dataclass(frozen=True)
class Smoothed:
    mean: Floats
    variance: Floats
    # A point's covariance with any later point is its gain times that of the next point.
    gain: Floats


def smooth(process: Process, gaps_m: Floats, values: Floats, noise: Floats) -> Smoothed:
    """The Kalman smoother. `gaps_m` is infinite at a route's first point, and `noise` where nothing was observed."""
    decays = np.exp(-gaps_m / process.range_m).tolist()
    means, variances, predicted = [], [], []
    mean = variance = 0.0
    for decay, value, own_noise in zip(decays, (values - process.mean).tolist(), noise.tolist(), strict=True):
        mean *= decay
        variance = process.variance + decay * decay * (variance - process.variance)
        predicted.append(variance)
        weight = variance / (variance + own_noise)
        mean += weight * (value - mean)
        variance *= 1 - weight
        means.append(mean)
        variances.append(variance)
    gains = [0.0] * len(means)
    for here in range(len(means) - 2, -1, -1):
        decay, ahead = decays[here + 1], here + 1
        gain = gains[here] = variances[here] * decay / predicted[ahead]
        means[here] += gain * (means[ahead] - decay * means[here])
        variances[here] += gain * gain * (variances[ahead] - predicted[ahead])
    return Smoothed(process.mean + np.array(means), np.array(variances), np.array(gains))


def fit(gaps_m: Floats, means: Floats, counts: Floats, scatter: Floats) -> Process:
    """Fits by the likelihood, which stays right when an audit has chosen its frames by their neighbours.

    Each point is the mean of `counts` frames, whose squared distances from that mean add up to `scatter`.
    """
    starts = np.arange(0, len(means), PIECE_POINTS)
    starts = starts[np.unique(np.linspace(0, len(starts) - 1, MOST_PIECES).round().astype(int))]
    range_m, share = (grid.ravel() for grid in np.meshgrid(RANGES_M, SHARES))
    # One filter runs on the values and one on a constant, which gives the best mean in closed form.
    state, constant = np.zeros((2, len(starts), len(share)))
    variance = np.tile(share, (len(starts), 1))
    values_squared, crossed, constants_squared, log_spread = np.zeros((4, len(share)))
    points = frames = within = 0.0
    for step in range(min(PIECE_POINTS, len(means))):
        at = starts[starts + step < len(means)] + step
        decay = np.exp(-gaps_m[at, None] / range_m)
        state, constant = decay * state[: len(at)], decay * constant[: len(at)]
        variance = share + decay**2 * (variance[: len(at)] - share)
        spread = variance + (1 - share) / counts[at, None]
        miss, constant_miss = means[at, None] - state, 1 - constant
        values_squared += (miss**2 / spread).sum(axis=0)
        crossed += (miss * constant_miss / spread).sum(axis=0)
        constants_squared += (constant_miss**2 / spread).sum(axis=0)
        log_spread += np.log(spread).sum(axis=0)
        weight = variance / spread
        state, constant, variance = state + weight * miss, constant + weight * constant_miss, variance * (1 - weight)
        points, frames, within = points + len(at), frames + counts[at].sum(), within + scatter[at].sum()
    total = np.maximum((values_squared - crossed**2 / constants_squared + within / (1 - share)) / frames, 1e-12)
    deviance = frames * np.log(total) + log_spread + (frames - points) * np.log(1 - share)
    log_prior = PRIOR_WEIGHT * (USUAL_SHARE * np.log(share) + (1 - USUAL_SHARE) * np.log(1 - share))
    best = (deviance - 2 * log_prior).argmin()
    mean = crossed[best] / constants_squared[best]
    return Process(*map(float, (mean, share[best] * total[best], range_m[best], (1 - share[best]) * total[best])))
