"""Which frames a review could turn into another list of funded sites."""

import numpy as np

from egarsa.planning.estimate import UNKNOWN, Estimate, Frames, Integers, deviates

# How far a frame's own answer moves its segment's estimate, as a guess at the frame's true risk.
OWN_SHARE = 0.2


def decisive_frames(estimate: Estimate, frames: Frames, site_of: Integers, funded: int) -> Integers:
    """Returns frames that are not reviewed, the most telling first.

    Most road is High, so that verdict says little, and a review can hardly raise a site. A milder one can take a site
    off the list. So these are the funded sites' frames, with those first that are likeliest not to be High.

    `site_of` gives each segment's site, numbered from 0 in order of rank, or -1. The first `funded` sites are funded.
    """
    if site_of.max(initial=-1) < funded:
        return np.empty(0, np.intp)
    sites = site_of[frames.segment]
    asked = np.flatnonzero((frames.verdict == UNKNOWN) & (sites >= 0) & (sites < funded))
    risks = (1 - OWN_SHARE) * estimate.mean[frames.segment[asked]] + OWN_SHARE * deviates(frames.score[asked])
    return asked[np.argsort(risks, kind="stable")]
