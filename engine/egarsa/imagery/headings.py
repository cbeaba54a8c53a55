"""Headings from the track, for cameras that give none."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from egarsa.domain import Photo
from egarsa.geo.geodesy import GEOD

# Over less than the first, GPS jitter decides the direction. Past the others, the series is broken.
BASELINE_M, LONGEST_STEP_M, LONGEST_STEP_S = 8, 100, 60
# A camera that stands still takes many photos in one place.
NEIGHBOURS = 30
# Skipping every other photo shortens a smooth track to no less than this share. A shuffled one falls to a half.
SMOOTH, FEWEST_NUMBERED = 0.9, 6


def with_headings(photos: list[Photo]) -> list[Photo]:
    sequences = defaultdict(list)
    for photo in photos:
        sequences[photo.sequence].append(photo)
    return [photo for sequence in sequences.values() for photo in _in_sequence(sequence)]


def _in_sequence(photos: list[Photo]) -> list[Photo]:
    # Cameras without a compass write 0.
    if not any(photo.heading for photo in photos):
        photos = [replace(photo, heading=None, from_track=False) for photo in photos]
    if all(photo.heading is not None for photo in photos):
        return photos
    if all(photo.taken is None for photo in photos) and (numbered := _by_file_number(photos)):
        photos = numbered
    moments = defaultdict(list)
    for photo in photos:
        moments[photo.taken].append(photo)
    untimed = moments.pop(None, [])
    # Photos of the same second have no order, so the track runs through their middle.
    track = [_middle(moments[taken]) for taken in sorted(filter(None, moments)) if photos[0].sequence]
    courses = {point.taken: _course(track, index) for index, point in enumerate(track)}
    return untimed + [
        replace(photo, heading=courses[taken], from_track=True)
        if photo.heading is None and courses.get(taken) is not None
        else photo
        for taken, together in moments.items()
        for photo in together
    ]


def _by_file_number(photos: list[Photo]) -> list[Photo] | None:
    """Photos with no times, a second apart in the order of their names, if that order makes a smooth track."""
    ordered = sorted(photos, key=lambda photo: re.sub(r"\d+", lambda digits: digits[0].zfill(20), photo.file or ""))
    triples = list(zip(ordered, ordered[1:], ordered[2:], strict=False))
    direct = sum(_step(first, last)[1] for first, _, last in triples)
    driven = sum(_step(first, middle)[1] + _step(middle, last)[1] for first, middle, last in triples)
    if len(ordered) < FEWEST_NUMBERED or direct <= SMOOTH * driven:
        return None
    return [replace(photo, taken=float(second)) for second, photo in enumerate(ordered, 1)]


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
