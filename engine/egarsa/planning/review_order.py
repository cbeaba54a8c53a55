"""Which frames a review could turn into another list of funded sites."""

import numpy as np

from egarsa.planning.estimate import UNKNOWN, Estimate, Frames, Integers

# A review can mostly only lower a site. So it tells most at so many standard deviations above the last funded site,
# give or take as many, and hardly anything beyond three times that.
DOUBT = 0.7
# Each verdict in a site, or question on it, lowers the worth of its other frames by this factor.
REPEAT = 0.8


def decisive_frames(estimate: Estimate, frames: Frames, site_of: Integers, funded: int) -> Integers:
    """Returns frames that are not reviewed, the most telling first.

    `site_of` gives each segment's site, numbered from 0 in order of rank, or -1. The first `funded` sites are funded.
    """
    in_site = site_of >= 0
    if site_of.max(initial=-1) < funded:
        return np.empty(0, np.intp)
    means = np.bincount(site_of[in_site], estimate.mean[in_site]) / np.bincount(site_of[in_site]).clip(min=1)
    limit, sites = means[funded - 1 : funded + 1].mean(), site_of[frames.segment]
    deviations = estimate.deviation[frames.segment]
    distances = (means[sites] - limit) / deviations / DOUBT - 1
    is_open = frames.verdict == UNKNOWN
    worth = deviations * np.exp(-(distances**2) / 2)
    candidates = np.flatnonzero(is_open & (sites >= 0) & (abs(distances) < 3))
    # In a site, the frame that the model is least sure of tells most.
    candidates = candidates[np.lexsort((frames.score[candidates], sites[candidates]))]
    owners = sites[candidates]
    asked = np.bincount(sites[~is_open & (sites >= 0)], minlength=len(means))[owners]
    asked += np.arange(len(owners)) - owners.searchsorted(owners)
    return candidates[np.argsort(-worth[candidates] * REPEAT**asked, kind="stable")]
