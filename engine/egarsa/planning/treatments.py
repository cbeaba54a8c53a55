"""From each site's hazards to its treatments, their quantities and their cost."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from egarsa.audit.vocabulary import CATEGORIES, LEVELS, Category, Risk
from egarsa.planning.estimate import Integers, Segments
from egarsa.planning.hazards import runs

# A hazard that is seen along no more than this is one place, such as a junction, even where two sites meet at it.
ONE_PLACE_M = 200.01
# In place of a site's number, a segment can have these.
NO_SITE, TREATED = -1, -2
JUNCTION = Category("intersection")
# A smaller amount may be in lakh or millions, and so needs more decimals.
LARGE_AMOUNT, FINE_DECIMALS = 1000, 6

# By a segment's index, those of the segments that it meets.
Meeting = Mapping[int, Sequence[int]]


class Unit(StrEnum):
    KM = "km"
    SITE = "site"


class Funding(StrEnum):
    FUNDED = "yes"
    FIRST_MISSED = "first missed"
    MISSED = "no"
    # The costs that are known fit the budget, but a rate is missing here or at an earlier site.
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Rate:
    hazard: Category
    treatment: str
    unit: Unit
    # None is a missing rate, and is never taken for free.
    rate: float | None


@dataclass(slots=True)
class Work:
    # The index of its site.
    site: int
    treatment: str
    hazards: list[Category]
    severity: Risk
    quantity: float
    unit: Unit
    rate: float | None

    @property
    def cost(self) -> float | None:
        if self.rate is None:
            return None
        return round(self.quantity * self.rate, 2 if self.rate >= LARGE_AMOUNT else FINE_DECIMALS)


@dataclass(frozen=True, slots=True)
class SiteCost:
    # These two are None where a rate is missing.
    cost: float | None
    running_total: float | None
    # The sum so far of the works that have a rate.
    priced_total: float
    funding: Funding | None


class _Place(NamedTuple):
    """A short run of segments with a hazard, or one site's part of a long run."""

    site: int
    # The run's first segment.
    run: int
    segments: set[int]


def list_works(
    segments: Segments, severities: Integers, site_of: Integers, rates: Sequence[Rate], meeting: Meeting
) -> list[Work]:
    """Returns the works by site. `site_of` gives each segment's site, numbered in order of rank.

    A treatment that serves several hazards is counted once, on all the road that has any of them. `meeting` tells
    which of the segments with a junction meet.
    """
    by_treatment = defaultdict(list)
    for rate in rates:
        by_treatment[rate.treatment].append(rate)
    works, in_site, sites = [], site_of >= 0, int(site_of.max(initial=-1)) + 1
    for treatment, own in by_treatment.items():
        columns = severities[:, [CATEGORIES.index(rate.hazard) for rate in own]]
        seen = np.asarray((columns > 0).any(axis=1))
        worst = np.zeros((sites, len(own)), int)
        np.maximum.at(worst, site_of[in_site], columns[in_site])
        if own[0].unit is Unit.KM:
            quantities = np.bincount(site_of[in_site], (segments.length_m * seen)[in_site], sites).round(3) / 1000
        else:
            at_junctions = any(rate.hazard == JUNCTION for rate in own)
            quantities = _places(segments, seen, site_of, sites, meeting if at_junctions else {}).astype(float)
        for site in np.flatnonzero(quantities).tolist():
            levels = worst[site].tolist()
            hazards = [rate.hazard for rate, level in zip(own, levels, strict=True) if level > 0]
            quantity = round(float(quantities[site]), 6)
            works.append(Work(site, treatment, hazards, LEVELS[max(levels) - 1], quantity, own[0].unit, own[0].rate))
    return sorted(works, key=lambda work: work.site)


def _places(segments: Segments, seen: np.ndarray, site_of: Integers, sites: int, meeting: Meeting) -> Integers:
    """Counts each run of segments with the hazard once in a site, however many frames show it."""
    owners_of, places = site_of.tolist(), list[_Place]()
    for start, end in runs(seen, segments.route):
        owners, whole = sorted(set(owners_of[start:end]) - {NO_SITE}), range(start, end)
        if segments.to_m[end - 1] - segments.from_m[start] > ONE_PLACE_M:
            places += [_Place(owner, start, {i for i in whole if owners_of[i] == owner}) for owner in owners]
        elif owners:
            places.append(_Place(owners[0], start, set(whole)))
    # Roads that all meet each other are one junction. It is paid for at the most urgent, unless one is treated.
    counts, junction_of = np.zeros(sites, int), dict[int, list[_Place]]()
    for place in sorted(places, key=lambda place: place.site):
        near = {other for index in place.segments for other in meeting.get(index, ())}
        nearby = (junction_of[index] for index in sorted(near) if index in junction_of)
        junction = next((own for own in nearby if all(p.run != place.run and p.segments & near for p in own)), [])
        if not junction and place.site != TREATED:
            counts[place.site] += 1
        junction.append(place)
        junction_of |= dict.fromkeys(place.segments, junction)
    return counts


def fund(works: Sequence[Work], budget: float | None) -> dict[int, SiteCost]:
    """Funds the sites in order of rank, and stops at the first that does not fit."""
    costs = defaultdict(list)
    for work in works:
        costs[work.site].append(work.cost)
    sites, total, all_priced, has_missed = {}, 0.0, True, False
    for site, own in costs.items():
        priced = round(sum(cost for cost in own if cost is not None), FINE_DECIMALS)
        total, all_priced = round(total + priced, FINE_DECIMALS), all_priced and None not in own
        if budget is None:
            funding = None
        elif total > budget:
            funding, has_missed = Funding.MISSED if has_missed else Funding.FIRST_MISSED, True
        else:
            funding = Funding.FUNDED if all_priced else Funding.UNKNOWN
        sites[site] = SiteCost(None if None in own else priced, total if all_priced else None, total, funding)
    return sites
