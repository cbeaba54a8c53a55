"""Keeping sites, and so their verdicts, at their places when the roads change."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from statistics import median

import numpy as np
import shapely

from egarsa.domain import Frame, Nearby, Network, Placement, Status
from egarsa.feedback import Feedback, first_few
from egarsa.geo.geodesy import GEOD
from egarsa.planning.context import END_ERROR_M
from egarsa.results.derived.site_origins import update_origins
from egarsa.results.derived.verdicts import deciding_verdicts
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.origin import Origin
from egarsa.results.store.schema import FrameRow, SegmentRow, SiteRow

# Along a redrawn line, two points may be nearer or farther than they were by so many metres, and by this share more.
STRETCH_M, STRETCH_SHARE = 10, 0.3
# A line runs along a site if it drifts sideways by no more than so many metres and this share of its length, or if it
# mostly points the same way within so many degrees. A road that branches off does neither.
DRIFT_M, DRIFT_SHARE, ASKEW_DEGREES = 5, 0.1, 10
# A site that keeps less than this share of its frames has lost a carriageway.
MOST_FRAMES = 0.6

Route = tuple[str | None, int]


@dataclass(slots=True)
class _Pass:
    """A stretch of one new route that runs beside a site."""

    origin: Origin
    # The numbers of the points that it runs beside, and its own place at each.
    numbers: list[int]
    places: list[Nearby]
    # The number of points to which no other road is nearer.
    nearest: int = 0

    @property
    def route(self) -> Route:
        return _route(self.places[0].placement)

    @property
    def gain_m(self) -> float:
        """It is negative where the chainage runs against the site's points."""
        return self.places[-1].placement.chain_m - self.places[0].placement.chain_m

    @property
    def steps(self) -> int:
        return self.numbers[-1] - self.numbers[0]

    def misfit(self, number: int, place: Nearby) -> float:
        """The place may continue this pass if that is 1 or less."""
        moved_m = abs(place.placement.chain_m - self.places[0].placement.chain_m)
        expected_m = (number - self.numbers[0]) * self.origin.step_m
        return abs(moved_m - expected_m) / (STRETCH_M + STRETCH_SHARE * expected_m)

    def ends(self) -> tuple[float, float]:
        chainages = [place.placement.chain_m for place in self.places]
        margin_m = self.origin.step_m / 2 + self.origin.beyond_m
        return min(chainages) - margin_m, max(chainages) + margin_m


def relocate_sites(file: ResultsFile, network: Network, frames: list[Frame], feedback: Feedback) -> None:
    """Finds each known site on roads that may have been redrawn, renamed, reversed or split.

    The file must still hold the last layout. `frames` are the new ones.
    """
    if not (sites := file.rows(SiteRow)):
        return
    verdicts = deciding_verdicts(file)
    # The same roads can still correct a verdict's place, as when an audit brings the frames that a plan lacked.
    if is_same := _is_same_layout(file, network):
        sites = [site for site in sites if site.origin and site.site_id in verdicts]
    if not sites:
        return
    origins, moves = update_origins(file, sites, verdicts), _Moves(file, frames)
    nearby = iter(network.nearby([point for origin in origins for point in origin.points]))
    lacking = set()
    for site, origin in zip(sites, origins, strict=True):
        places = list(islice(nearby, len(origin.points)))
        # It keeps its place on the same roads if it has no frames to follow, or if a smaller offset finds no line.
        if is_same and site.road and (moves.now.keys().isdisjoint(origin.frame_ids) or not any(places)):
            continue
        if not _move(site, origin, _passes(places, origin), moves):
            lacking.add(site.site_id)
    file.save(sites)
    if ids := [site_id for site_id in verdicts if site_id in lacking]:
        feedback.warning(
            f"The road of {len(ids):,} site(s) with a verdict is now split or left out: {first_few(ids)}. "
            "A verdict holds on one road only, so another part may be listed as open."
        )


def _is_same_layout(file: ResultsFile, network: Network) -> bool:
    spans = [(s.road, s.route, round(s.from_m, 3), round(s.to_m, 3)) for s in network.segments]
    if spans != file.values(SegmentRow, ["road", "route", "from_m", "to_m"]):
        return False
    return bool(shapely.equals_exact(file.all_geometries(SegmentRow), [s.line for s in network.segments]).all())


class _Moves:
    """Where each image lies now, and for each new segment the routes that its images lay on."""

    def __init__(self, file: ResultsFile, frames: list[Frame]) -> None:
        before = {row[0]: row[1:] for row in file.values(FrameRow, ["frame_id", "road", "route"])}
        self.now = {own.frame_id: own.placement for own in frames if own.view and own.status is not Status.UNUSABLE}
        self.came_from: dict[str, set[Route]] = defaultdict(set)
        for frame_id in before.keys() & self.now.keys():
            self.came_from[self.now[frame_id].segment_id].add(before[frame_id])


def _passes(nearby: list[list[Nearby]], origin: Origin) -> list[_Pass]:
    passes = list[_Pass]()
    for number, places in enumerate(nearby):
        for rank, place in enumerate(filter(_is_abreast, places)):
            same = [own for own in passes if own.route == _route(place.placement) and own.numbers[-1] < number]
            best = min(same, key=lambda own: own.misfit(number, place), default=None)
            if not best or best.misfit(number, place) > 1:
                passes.append(best := _Pass(origin, [], []))
            best.numbers.append(number)
            best.places.append(place)
            best.nearest += not rank
    return passes


def _is_abreast(place: Nearby) -> bool:
    """A road that has ended lies ahead or behind."""
    return place.to_route_end_m > 0.01 or place.placement.offset_m**2 - place.right_m**2 <= END_ERROR_M**2


def _move(site: SiteRow, origin: Origin, passes: list[_Pass], moves: _Moves) -> bool:
    """Moves it to the pass that has most of its frames, or else to the nearest. Returns whether all of it is there."""
    frames = [moves.now[frame_id] for frame_id in origin.frame_ids if frame_id in moves.now]
    candidates = []
    for own in passes:
        from_m, to_m = own.ends()
        held = sum(_route(frame) == own.route and from_m <= frame.chain_m <= to_m for frame in frames)
        is_wrong_way = origin.is_one_way and own.gain_m * sum(place.one_way for place in own.places) < 0
        if not is_wrong_way and _is_same_road(own, held, site, origin, moves):
            candidates.append(((held, own.nearest), own))
    if not candidates:
        site.road = None
        return False
    best = max(candidates, key=lambda pair: pair[0])[1]
    from_m, to_m = best.ends()
    if best.route != (site.road, site.route) or max(abs(from_m - site.from_m), abs(to_m - site.to_m)) > END_ERROR_M:
        site.from_m, site.to_m = round(from_m, 3), round(to_m, 3)
    site.road, site.route = best.route
    has_both_ends = best.steps == len(origin.points) - 1
    return has_both_ends and sum(_route(frame) == best.route for frame in frames) >= MOST_FRAMES * len(frames)


def _is_same_road(own: _Pass, held: int, site: SiteRow, origin: Origin, moves: _Moves) -> bool:
    """`held` is the number of the site's frames on the pass. After a survey with new photos, there are none."""
    if held > max(1, len(origin.frame_ids) / 2):
        return True
    if len(own.places) < 2 or not _runs_along(own, origin):
        return False
    if held or median(place.placement.offset_m for place in own.places) <= END_ERROR_M:
        return True
    # A line whose images were of another road before is that road, such as a service road.
    earlier = set[Route]().union(*(moves.came_from[place.placement.segment_id] for place in own.places))
    return 2 * len(own.places) > len(origin.points) and (not earlier or (site.road, site.route) in earlier)


def _runs_along(own: _Pass, origin: Origin) -> bool:
    drift_m = abs(own.places[-1].right_m - own.places[0].right_m)
    if drift_m <= DRIFT_M + DRIFT_SHARE * own.steps * origin.step_m:
        return True
    numbers, points = np.array(own.numbers), np.array(origin.points)
    behind, ahead = (points[(numbers + step).clip(0, len(points) - 1)].T for step in (-1, 1))
    turns = GEOD.inv(*behind, *ahead)[0] - [place.placement.road_heading for place in own.places]
    return bool(np.median(abs((turns + 90) % 180 - 90)) <= ASKEW_DEGREES)


def _route(placement: Placement) -> Route:
    return placement.station.road, placement.station.route
