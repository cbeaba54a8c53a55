"""Sites: stretches of one route that begin and end where the risk does, in the order in which to visit them."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy.special import ndtr

from egarsa.planning.estimate import HIGH, LOW, Estimate, Integers, Segments
from egarsa.planning.priority import DECIMALS, LOWEST, PriorityScale, top_limit
from egarsa.planning.smoothing import Floats

# A site ends where the estimate has lost this share of its peak's height over the audit's mean. It always allows a
# fall of the second figure, in standard deviations, so that level road is not cut into pieces.
FALL_SHARE, LEAST_FALL = 0.25, 0.25
# A site is well seen with so many frames on it, or within so many metres on its route. A review counts as two more.
WELL_SEEN_FRAMES, NEARBY_M = 3, 200
# A site with thin evidence ranks below the well-seen sites of this priority or a more urgent one.
THIN_YIELDS_TO = 2
# From the lightest road to the heaviest, a weight moves a site by so many standard deviations.
WEIGHT_SPAN = 1.0
# Chainages are stored to the millimetre.
SLACK_M = 0.01


class SiteStatus(StrEnum):
    OPEN = "open"
    CONFIRMED = "confirmed"
    DISMISSED = "dismissed"
    TREATED = "treated"

    @property
    def is_closed(self) -> bool:
        return self in (SiteStatus.DISMISSED, SiteStatus.TREATED)


@dataclass(frozen=True)
class Verdict:
    """A person's word on a whole site."""

    status: SiteStatus
    # The site's priority when it was confirmed. It does not fall below that.
    priority: int = LOWEST


@dataclass(slots=True)
class Site:
    # The index of its first segment, and of the one after its last.
    start: int
    end: int
    status: SiteStatus = SiteStatus.OPEN
    # These are None for a site with a verdict whose frames are gone.
    est: float | None = None
    est_low: float | None = None
    est_high: float | None = None
    p_top: float | None = None
    priority: int = LOWEST
    is_thin: bool = False
    weight: float | None = None


@dataclass(frozen=True)
class Ranking:
    # Each segment's estimate, interval and priority. They mean nothing where it is not rated.
    est: Floats
    est_low: Floats
    est_high: Floats
    priority: Integers
    # The most urgent comes first.
    sites: list[Site]


def rank_sites(
    segments: Segments,
    estimate: Estimate,
    risks: Integers,
    evidence: Integers,
    window_m: float,
    weights: Floats | None = None,
    verdicts: Mapping[tuple[int, int], Verdict] | None = None,
) -> Ranking:
    """`risks` is each segment's worst level, and `evidence` its frames. A verdict fixes its site's segments."""
    est, rated, verdicts = estimate.score(estimate.mean).round(DECIMALS), estimate.rated, verdicts or {}
    low, high = (end.round(DECIMALS) for end in estimate.interval(estimate.mean, estimate.deviation))
    if not rated.any():
        return Ranking(est, low, high, np.full(len(est), LOWEST), [])
    scale = PriorityScale.of(est[rated], segments.length_m[rated])
    free = rated & (risks != LOW)
    priority = scale.segment_priority(est, free)
    for (start, end), verdict in verdicts.items():
        free[start:end] = False
        priority[start:end] = LOWEST if verdict.status.is_closed else priority[start:end].clip(max=verdict.priority)
    sites = [Site(*span, verdict.status) for span, verdict in verdicts.items()]
    sites += _grow_sites(segments, estimate, free, priority, risks, window_m)
    if not sites:
        return Ranking(est, low, high, priority, [])
    order = _describe(sites, segments, estimate, scale, evidence, weights, verdicts)
    return Ranking(est, low, high, priority, [sites[index] for index in order])


def _grow_sites(
    segments: Segments, estimate: Estimate, free: np.ndarray, priority: Integers, risks: Integers, window_m: float
) -> list[Site]:
    """Each site grows from the worst segment that is left, towards its worse neighbour first."""
    mean, route, from_m, to_m = (a.tolist() for a in (estimate.mean, segments.route, segments.from_m, segments.to_m))
    peaks = np.flatnonzero(free & ((priority < LOWEST) | (risks == HIGH)))
    is_free, is_high, is_urgent = free.tolist(), (risks == HIGH).tolist(), (priority < LOWEST).tolist()
    least_fall, sites = LEAST_FALL * estimate.spread, []
    for peak in peaks[np.argsort(-estimate.mean[peaks].round(9), kind="stable")].tolist():
        if not is_free[peak]:
            continue
        floor = mean[peak] - max(FALL_SHARE * (mean[peak] - estimate.process.mean), least_fall)
        first = last = peak
        while neighbours := [
            index
            for index in (last + 1, first - 1)
            if 0 <= index < len(mean)
            and is_free[index]
            and route[index] == route[peak]
            # What is left in the lowest priority is grouped as runs of High segments.
            and (mean[index] >= floor if is_urgent[peak] else is_high[index])
            and to_m[max(last, index)] - from_m[min(first, index)] <= window_m + SLACK_M
        ]:
            worse = max(neighbours, key=mean.__getitem__)
            first, last = min(first, worse), max(last, worse)
        is_free[first : last + 1] = [False] * (last + 1 - first)
        sites.append(Site(first, last + 1))
    return sites


def _describe(
    sites: list[Site],
    segments: Segments,
    estimate: Estimate,
    scale: PriorityScale,
    evidence: Integers,
    weights: Floats | None,
    verdicts: Mapping[tuple[int, int], Verdict],
) -> list[int]:
    """Fills the sites in, and returns their order."""
    starts, ends = np.array([(site.start, site.end) for site in sites]).T
    rated_m = segments.length_m * estimate.rated
    site_m = _sums(rated_m, starts, ends)
    seen, site_m = site_m > 0, site_m.clip(min=1e-9)
    est = (_sums(rated_m * estimate.score(estimate.mean), starts, ends) / site_m).clip(1e-6, 100 - 1e-6)
    mean, deviation = estimate.deviate(est), _deviations(estimate, rated_m, starts, ends) / site_m
    low, high = estimate.interval(mean, deviation)
    p_top = ndtr((mean - top_limit(estimate, segments.length_m)) / deviation.clip(min=1e-9))
    # A model's word never makes a site certain.
    figures = np.column_stack([est, low, high, p_top.clip(max=0.99)]).round(DECIMALS)
    priorities, thin = scale.priority(figures[:, 0]), _nearby(segments, evidence, starts, ends) < WELL_SEEN_FRAMES
    for site, own, is_seen, priority, is_thin in zip(
        sites, figures.tolist(), seen.tolist(), priorities.tolist(), thin.tolist(), strict=True
    ):
        if is_seen:
            site.est, site.est_low, site.est_high, site.p_top = own
        verdict = verdicts.get((site.start, site.end), Verdict(SiteStatus.OPEN))
        site.priority = LOWEST if verdict.status.is_closed else min(priority, verdict.priority)
        site.is_thin = is_thin and site.status is SiteStatus.OPEN

    urgency = estimate.deviate(figures[:, 0].clip(1e-6, 100 - 1e-6))
    # A site that was confirmed stays among the sites of its priority.
    least = np.append(estimate.deviate(scale.limits), -np.inf)
    urgency = np.maximum(urgency, least[[site.priority - 1 for site in sites]])
    if weights is not None:
        site_weights = _sums(segments.length_m * weights, starts, ends) / _sums(segments.length_m, starts, ends)
        standing = _standings(weights, rated_m)
        urgency += WEIGHT_SPAN * estimate.spread * (_sums(rated_m * standing, starts, ends) / site_m - 0.5) * seen
        for site, weight in zip(sites, site_weights.round(6).tolist(), strict=True):
            site.weight = weight
    is_thin = np.array([site.is_thin for site in sites])
    if (leading := ~is_thin & (np.array([site.priority for site in sites]) <= THIN_YIELDS_TO)).any():
        limit = urgency[leading].min()
    else:
        limit = urgency[~is_thin].max(initial=-np.inf)
    capped = np.where(is_thin, np.minimum(urgency, limit), urgency)
    closed = np.array([site.status.is_closed for site in sites])
    return np.lexsort((starts, -site_m.round(3), -urgency, is_thin, -capped, closed)).tolist()


def _sums(values: np.ndarray, starts: Integers, ends: Integers) -> Floats:
    totals = np.append(0, values.cumsum())
    return totals[ends] - totals[starts]


def _deviations(estimate: Estimate, lengths_m: Floats, starts: Integers, ends: Integers) -> Floats:
    """The standard deviation of each site's sum of deviates by length. Neighbours' errors are correlated."""
    variance, carried = _sums((lengths_m * estimate.deviation) ** 2, starts, ends), np.zeros(len(starts))
    shares = lengths_m * estimate.pooled_share
    for step in range((ends - starts).max()):
        live = np.flatnonzero(starts + step < ends)
        at = starts[live] + step
        variance[live] += 2 * carried[live] * shares[at] * estimate.shared.variance[at]
        carried[live] = (carried[live] + shares[at]) * estimate.shared.gain[at]
    return np.sqrt(variance.clip(min=0))


def _nearby(segments: Segments, evidence: Integers, starts: Integers, ends: Integers) -> Floats:
    # The routes are laid end to end, far enough apart that none is near another.
    far_ends = segments.length_m.cumsum() + 2 * NEARBY_M * segments.route
    near_ends = far_ends - segments.length_m
    first = far_ends.searchsorted(near_ends[starts] - NEARBY_M + SLACK_M)
    return _sums(evidence, first, near_ends.searchsorted(far_ends[ends - 1] + NEARBY_M - SLACK_M))


def _standings(weights: Floats, lengths_m: Floats) -> Floats:
    """For each segment, the share of the road that has a lower weight. Equal weights count half."""
    _, groups = np.unique(weights, return_inverse=True)
    metres = np.bincount(groups, lengths_m)
    return ((metres.cumsum() - metres / 2) / metres.sum())[groups]
