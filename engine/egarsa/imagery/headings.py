"""Each photo's direction of travel from its series, and the check of its tags against that."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from egarsa.domain import Photo
from egarsa.geo.geodesy import GEOD, turn
from egarsa.imagery.registry import PHOTOS

# Over less than the first, GPS jitter decides the direction. Past the others, the series is broken.
BASELINE_M, LONGEST_STEP_M, LONGEST_STEP_S = 8, 100, 60
# A camera that stands still takes many photos in one place.
NEIGHBOURS = 30
# Skipping every other photo shortens a smooth track to no less than this share. A shuffled one falls to a half.
SMOOTH, FEWEST_NUMBERED = 0.9, 6
STUCK_TURN = 15
# A position that stays exactly the same for longer than the first is stale after the second.
STALE_S, FRESH_S = 4, 2
STALE = "Its position is an old fix, which the camera repeated."


def with_headings(photos: list[Photo]) -> list[Photo]:
    sequences = defaultdict(list)
    for photo in photos:
        sequences[photo.sequence].append(photo)
    return [photo for sequence in sequences.values() for photo in _in_sequence(sequence)]


def _in_sequence(photos: list[Photo]) -> list[Photo]:
    # Cameras without a compass write 0.
    if not any(photo.heading for photo in photos):
        photos = [replace(photo, heading=None, from_track=False) for photo in photos]
    timed = [photo for photo in photos if photo.taken is not None]
    if all(photo.source == PHOTOS and (photo.taken or 0) % 60 == 0 for photo in timed):
        photos = [*_with_seconds(timed), *(photo for photo in photos if photo.taken is None)]
    is_timed = bool(timed)
    if not is_timed and (numbered := _by_file_number(photos)):
        photos = numbered
    elif photos[0].sequence:
        photos = _with_stale_fixes(photos)
    moments = defaultdict(list)
    for photo in photos:
        if photo.taken is not None and not photo.fault:
            moments[photo.taken].append(photo)
    # Photos of the same second have no order, so the track runs through their middle.
    track = [_middle(moments[taken]) for taken in sorted(moments) if photos[0].sequence]
    courses = {point.taken: _course(track, index) for index, point in enumerate(track)}
    is_stuck = is_timed and _is_stuck(photos, [course for course in courses.values() if course is not None])

    def completed(photo: Photo) -> Photo:
        course = courses.get(photo.taken)
        course = photo.course if course is None else course
        if is_stuck or photo.heading is None:
            return replace(photo, course=course, heading=course, from_track=course is not None)
        return replace(photo, course=course)

    return list(map(completed, photos))


def _is_stuck(photos: list[Photo], courses: list[float]) -> bool:
    """A real compass wavers. One value on every photo is a placeholder, unless it is the drive's own line."""
    heading, *others = {photo.heading for photo in photos}
    if others or heading is None or len(courses) < FEWEST_NUMBERED:
        return False
    return sum(STUCK_TURN < abs(turn(heading, course)) < 180 - STUCK_TURN for course in courses) > len(courses) / 4


def _with_stale_fixes(photos: list[Photo]) -> list[Photo]:
    """A camera that has lost its receiver repeats the last position. Only a fix that had just changed is believed."""
    marked = [photo for photo in photos if photo.taken is None]
    timed, last_time = sorted((p for p in photos if p.taken is not None), key=lambda p: p.taken or 0), -math.inf
    for _, members in groupby(timed, lambda photo: (photo.longitude, photo.latitude)):
        run = list(members)
        first, last = run[0].taken or 0, run[-1].taken or 0
        if STALE_S < last - first <= LONGEST_STEP_S * (len(run) - 1):
            fresh_until = first + FRESH_S if first - last_time <= LONGEST_STEP_S else -math.inf
            run = [photo if (photo.taken or 0) <= fresh_until else replace(photo, fault=STALE) for photo in run]
        marked += run
        last_time = last
    return marked


def _by_file_number(photos: list[Photo]) -> list[Photo] | None:
    """Photos with no times, a second apart in the order of their names, if that order makes a smooth track."""
    ordered = sorted(photos, key=_name_order)
    return (
        [replace(photo, taken=float(second)) for second, photo in enumerate(ordered, 1)]
        if _is_smooth(ordered)
        else None
    )


def _with_seconds(photos: list[Photo]) -> list[Photo]:
    """A spreadsheet often drops the seconds. A minute's photos are spread over it by name, if that makes a track."""
    ordered, spread = sorted(photos, key=lambda photo: (photo.taken, _name_order(photo))), []
    for minute, members in groupby(ordered, lambda photo: photo.taken or 0):
        own = list(members)
        spread += [replace(photo, taken=minute + 60 * place / len(own)) for place, photo in enumerate(own)]
    return spread if _is_smooth(ordered) else photos


def _name_order(photo: Photo) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), photo.file or "")


def _is_smooth(ordered: list[Photo]) -> bool:
    triples = list(zip(ordered, ordered[1:], ordered[2:], strict=False))
    direct = sum(_step(first, last)[1] for first, _, last in triples)
    driven = sum(_step(first, middle)[1] + _step(middle, last)[1] for first, middle, last in triples)
    return len(ordered) >= FEWEST_NUMBERED and direct > SMOOTH * driven


def _middle(photos: list[Photo]) -> Photo:
    longitude, latitude = (
        sum(values) / len(photos) for values in zip(*((p.longitude, p.latitude) for p in photos), strict=True)
    )
    return replace(photos[0], longitude=longitude, latitude=latitude) if len(photos) > 1 else photos[0]


def _course(track: list[Photo], index: int) -> float | None:
    here = track[index]
    behind = _far_enough(here, reversed(track[max(0, index - NEIGHBOURS) : index]))
    ahead = _far_enough(here, track[index + 1 : index + 1 + NEIGHBOURS])
    course, metres = _step(behind, ahead)
    return course % 360 if metres >= BASELINE_M else None


def _far_enough(here: Photo, onward: Iterable[Photo]) -> Photo:
    last = here
    for photo in onward:
        if abs((photo.taken or 0) - (last.taken or 0)) > LONGEST_STEP_S or _step(last, photo)[1] > LONGEST_STEP_M:
            break
        last = photo
        if _step(here, photo)[1] >= BASELINE_M:
            break
    return last


def _step(one: Photo, other: Photo) -> tuple[float, float]:
    course, _, metres = GEOD.inv(one.longitude, one.latitude, other.longitude, other.latitude)
    return course, metres
