"""Map matching: following each drive through the roads, so that a photo serves only the road that it was taken on.

This is a hidden Markov model, as in Newson and Krumm (2009), with costs for negative log-likelihoods. It needs no
routing, since agencies' layers seldom join up. A receiver's error drifts slowly, so a drive keeps its offset from its
own road, and would have to jump to reach another.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from egarsa.domain import Nearby, Network, Photo, Placement
from egarsa.geo.geodesy import GEOD, turn
from egarsa.imagery.headings import LONGEST_STEP_S

TOO_FAR = "It was taken too far from every road."
OTHER_ROAD = "It was taken on a road that is not among these, such as one that crosses."
WRONG_WAY = "It travels against a one-way road, so it shows the other carriageway."
AT_JUNCTION = "This panorama lies at a junction, and may be of the other road."
# These describe a position's error: the part that drifts, the road over which it drifts, and the part that jumps.
DRIFT_M, DRIFT_RANGE_M, JITTER_M = 6.0, 250.0, 1.5
COURSE_ERROR, MOST_COURSE_COST = 20.0, 8.0
# These are the costs of a photo on no road, of leaving or joining the roads, and of changing from one to another.
OFF_ROAD, LEAVING, TURNING = 3.2, 0.5, 2.5
# A bad fix costs no more than the first on a drive's own road, and no more than the second on the way to another.
MOST_ON_ONE_ROAD, MOST_BETWEEN_ROADS = 2.5, 20.0
LONGEST_STEP_M = 300
JUNCTION_M = 12


def match(network: Network, photos: Sequence[Photo]) -> list[Placement | str]:
    """Returns for each photo its place, or the reason why it has none."""
    nearby = network.nearby([(photo.longitude, photo.latitude) for photo in photos])
    allowed = [
        [own for own in near if not _is_wrong_way(photo, own)] for photo, near in zip(photos, nearby, strict=True)
    ]
    found: list[Placement | str] = [
        photo.fault or (TOO_FAR if not near else OTHER_ROAD if kept else WRONG_WAY)
        for photo, near, kept in zip(photos, nearby, allowed, strict=True)
    ]
    for drive, steps_m in _drives(photos):
        if len(drive) == 1 and photos[drive[0]].course is None:
            found[drive[0]] = _alone(photos[drive[0]], allowed[drive[0]]) or found[drive[0]]
            continue
        path = _likeliest_path([photos[index] for index in drive], [allowed[index] for index in drive], steps_m)
        for index, place in zip(drive, path, strict=True):
            found[index] = place.placement if place else found[index]
    return found


def _is_wrong_way(photo: Photo, place: Nearby) -> bool:
    travel = photo.heading if photo.course is None and not photo.panorama else photo.course
    if not place.one_way or travel is None:
        return False
    return place.one_way * math.cos(math.radians(travel - place.placement.road_heading)) < -0.5


def _alone(photo: Photo, places: list[Nearby]) -> Placement | str | None:
    if not places:
        return None
    if not photo.is_only_nearest:
        return min(
            places, key=lambda own: _offset_cost(own) + _course_cost(photo.heading, own) * (not photo.panorama)
        ).placement
    # Google gives the panorama that is nearest to a station. On a road that its car drove, that one is close by.
    place, nearest = places[0], places[0].placement
    at_junction = place.to_route_end_m < JUNCTION_M or any(own.placement.offset_m < JUNCTION_M for own in places[1:])
    return AT_JUNCTION if at_junction and abs(nearest.chain_m - nearest.station.chain_m) > JUNCTION_M else nearest


def _drives(photos: Sequence[Photo]) -> Iterator[tuple[list[int], list[float]]]:
    """Yields the indices of each unbroken series, and each photo's metres from the one before."""
    series = defaultdict(list)
    for index, photo in enumerate(photos):
        if photo.fault:
            continue
        if photo.sequence and photo.taken is not None:
            series[photo.sequence].append((photo.taken, index))
        else:
            yield [index], [0.0]
    for members in series.values():
        times, indices = zip(*sorted(members), strict=True)
        xs, ys = [photos[i].longitude for i in indices], [photos[i].latitude for i in indices]
        steps_m = [0.0, *GEOD.line_lengths(xs, ys)] if len(indices) > 1 else [0.0]
        breaks = [
            i for i in range(1, len(times)) if times[i] - times[i - 1] > LONGEST_STEP_S or steps_m[i] > LONGEST_STEP_M
        ]
        for start, end in zip([0, *breaks], [*breaks, len(times)], strict=True):
            yield list(indices[start:end]), steps_m[start:end]


def _likeliest_path(photos: list[Photo], places: list[list[Nearby]], steps_m: list[float]) -> list[Nearby | None]:
    """This is Viterbi's algorithm. None is the state of being on no road of the network."""
    states: list[list[Nearby | None]] = [[*own, None] for own in places]
    costs, before, links = [0.0], list[Nearby | None]([None]), []
    for photo, here, step_m in zip(photos, states, steps_m, strict=True):
        memory = math.exp(-step_m / DRIFT_RANGE_M)
        best = [
            min(
                (cost + _step_cost(last, place, step_m, memory), index)
                for index, (cost, last) in enumerate(zip(costs, before, strict=True))
            )
            for place in here
        ]
        own = [_course_cost(photo.course, place) if place else OFF_ROAD for place in here]
        costs, before = [cost + extra for (cost, _), extra in zip(best, own, strict=True)], here
        links.append([index for _, index in best])
    path, index = [], costs.index(min(costs))
    for here, link in zip(reversed(states), reversed(links), strict=True):
        path.append(here[index])
        index = link[index]
    return path[::-1]


def _step_cost(last: Nearby | None, place: Nearby | None, step_m: float, memory: float) -> float:
    if not last or not place:
        # Joining the roads must cost less than a photo on none, or a short drive beside its road would never join.
        return LEAVING + 2 * math.tanh(_offset_cost(place) / 2) if place else LEAVING if last else 0
    one, other = last.placement, place.placement
    expected_m = memory * last.right_m * math.cos(math.radians(other.road_heading - one.road_heading))
    cost = (place.right_m - expected_m) ** 2 / (2 * DRIFT_M**2 * (1 - memory**2) + 4 * JITTER_M**2)
    is_same = (one.station.road, one.station.route) == (other.station.road, other.station.route)
    if is_same and abs(other.chain_m - one.chain_m) < 2 * step_m + 30:
        return MOST_ON_ONE_ROAD * math.tanh(cost / MOST_ON_ONE_ROAD)
    return TURNING + min(cost, MOST_BETWEEN_ROADS)


def _offset_cost(place: Nearby) -> float:
    return (place.placement.offset_m / DRIFT_M) ** 2 / 2


def _course_cost(course: float | None, place: Nearby) -> float:
    askew = 0 if course is None else 90 - abs(90 - abs(turn(place.placement.road_heading, course)))
    # A drive that has run past the end of a road is no longer on it.
    beyond = (place.placement.offset_m**2 - place.right_m**2) / (2 * DRIFT_M**2) if place.to_route_end_m < 0.01 else 0
    return min((askew / COURSE_ERROR) ** 2 / 2, MOST_COURSE_COST) + beyond
