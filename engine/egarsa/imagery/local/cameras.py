"""A vehicle may carry several cameras. With no compass, only their names can tell which one looks ahead."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from egarsa.domain import Photo
from egarsa.errors import InputError

OTHER_CAMERA = "It is from a second camera, which does not look ahead."
FEWEST_TOGETHER = 5
# Cameras with intervals of their own, such as 10 and 11 s, fire together for only a small share of their photos.
LEAST_SHARE_TOGETHER = 1 / 6
# A front camera takes at least this share of a vehicle's photos. Fewer are of a shop front, or end in F by chance.
LEAST_FRONT_SHARE = 0.12
# Two photos of one second are from one vehicle if they lie in one cell of about 50 m.
CELL_DEGREES = 0.0005
SIDE = re.compile(r"(?i:(?<![a-z])(?:front|forward|fwd|back|rear|left|right)(?![a-z]))|(?<=[\d_])[FRL]$")


def with_cameras_apart(photos: list[Photo]) -> list[Photo]:
    """Splits a series whose files come from several cameras, as front_0042.jpg and rear_0042.jpg do.

    One camera's files can also say left or right of what they show. So a word needs several files, and a series needs
    a front camera or two cameras that ran together.
    """
    words = [found[0].lower() if (found := SIDE.search(PurePath(photo.file or "").stem)) else "" for photo in photos]
    sizes = Counter((photo.sequence, word) for photo, word in zip(photos, words, strict=True) if word)
    totals = Counter(photo.sequence for photo in photos)
    moments: dict[tuple[str, int], set[str]] = defaultdict(set)
    for photo, word in zip(photos, words, strict=True):
        if photo.taken is not None:
            moments[photo.sequence, round(photo.taken)].add(word)
    together = Counter(sequence for (sequence, _), own in moments.items() if len(own) > 1)
    both_named = Counter(sequence for (sequence, _), own in moments.items() if len(own - {""}) > 1)

    def is_camera(sequence: str, word: str) -> bool:
        size, is_lone_front = sizes[sequence, word], word.startswith("f") and both_named[sequence] < FEWEST_TOGETHER
        return size >= FEWEST_TOGETHER and (not is_lone_front or size >= LEAST_FRONT_SHARE * totals[sequence])

    cameras = {camera for camera in sizes if is_camera(*camera)}
    split = {sequence for sequence, word in cameras if word.startswith("f") or together[sequence] >= FEWEST_TOGETHER}
    return [
        replace(photo, sequence=f"{photo.sequence} {word}")
        if photo.sequence in split and (photo.sequence, word) in cameras
        else photo
        for photo, word in zip(photos, words, strict=True)
    ]


def looks_ahead(file: str) -> bool:
    """Dashboard cameras end their front files with F."""
    path = PurePath(file)
    return bool(
        re.search("front|forward|fwd", f"{path.parent.name}/{path.stem}".lower())
        or re.search(r"[\d_][A-Z]?F$", path.stem)
    )


def front_camera(files: Sequence[str]) -> str:
    """Returns which of two files that were recorded at one time looks ahead."""
    ahead = [file for file in files if looks_ahead(file)]
    if len(ahead) != 1:
        raise InputError(
            f"{' and '.join(files)} were taken by two cameras at one time and place, and nothing says which looks "
            "along the road. Give only the forward camera's files, or name its folder front."
        )
    return ahead[0]


def without_side_cameras(photos: list[Photo]) -> list[Photo]:
    moments: dict[tuple[int, ...], set[str]] = defaultdict(set)
    files = {}
    for photo in photos:
        if photo.taken is not None and not photo.fault and (photo.from_track or photo.heading is None):
            cell = (round(photo.longitude / CELL_DEGREES), round(photo.latitude / CELL_DEGREES))
            moments[round(photo.taken), *cell].add(photo.sequence)
            files[photo.sequence] = str(photo.file)
    together = Counter[tuple[str, str]]()
    for (second, *place), cameras in moments.items():
        # Two cameras' clocks can be a second apart.
        near = {own for step in (-1, 0, 1) for own in moments.get((second + step, *place), ())}
        together.update((one, other) for one in sorted(cameras) for other in sorted(near) if one < other)
    sizes = Counter(camera for cameras in moments.values() for camera in cameras)
    pairs = [
        pair
        for pair, count in together.items()
        if count >= max(FEWEST_TOGETHER, LEAST_SHARE_TOGETHER * min(sizes[camera] for camera in pair))
    ]
    beside_front = {own for pair in pairs for own in pair if any(looks_ahead(files[other]) for other in pair)}
    others = set[str]()
    for pair in pairs:
        if any(looks_ahead(files[own]) for own in pair) or not set(pair) <= beside_front:
            front = front_camera([files[own] for own in pair])
            others.update(own for own in pair if files[own] != front)
    return [replace(photo, fault=OTHER_CAMERA) if photo.sequence in others else photo for photo in photos]
