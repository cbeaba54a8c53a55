"""Splits that never cut a location: neighbouring views of one place would leak its answer into the test."""

import random
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from egarsa.dataset.records import SPLITS, Record, Split
from egarsa.errors import InputError
from egarsa.geo.geodesy import in_space
from egarsa.io.digest import file_digest

# Views that were taken closer together than this show much the same road.
NEAR_M = 60
# Two pictures are one if their thumbnails, of so many pixels a side, differ nowhere by more than so many levels of 255.
THUMBNAIL, SAME_LEVELS = 16, 6
GAP: dict[str, Any] = {"split": None, "between_splits": True}


def _ties(records: list[Record]) -> dict[str, list[int]]:
    """Returns the records that share a location, a panorama or a picture, or that lie close together."""
    ties, spellings = defaultdict(list), dict[str, str]()
    first_with_content: dict[str, str | None] = {}
    for index, record in enumerate(records):
        image = record.image
        if record.image_path and record.has_image:
            image = first_with_content.setdefault(file_digest(record.image_path), image)
        location = record.location and spellings.setdefault(_plain(record.location), record.location)
        for kind, name in (("location", location), ("panorama", record.pano_id), ("image", image)):
            if name:
                ties[f"{kind} {name}"].append(index)
    for one, other in _same_pictures(records):
        if records[one].image != records[other].image:
            ties[f"the picture of {records[one].image} and {records[other].image}"] = [one, other]
    return ties


def _neighbours(records: list[Record]) -> list[tuple[int, int]]:
    """Returns the pairs that lie close together. BD-ARSA's own Street View tier keeps its published splits."""
    placed = [i for i, r in enumerate(records) if None not in (r.latitude, r.longitude) and r.source != "streetview"]
    points = in_space(np.array([(records[i].longitude, records[i].latitude) for i in placed]).reshape(-1, 2))
    return [(placed[one], placed[other]) for one, other in sorted(KDTree(points).query_pairs(NEAR_M))]


def _plain(location: str) -> str:
    return " ".join(location.casefold().split())


def _same_pictures(records: list[Record]) -> list[tuple[int, int]]:
    """Finds a photo again after it was resized or saved anew."""
    thumbnails = {}
    for index, record in enumerate(records):
        with suppress(InputError):
            if record.has_image:
                small = record.open_image(32 * THUMBNAIL).resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BOX)
                thumbnails[index] = np.asarray(small, np.int16)
    if not thumbnails:
        return []
    indices, pixels = list(thumbnails), np.array(list(thumbnails.values()))
    quarters = pixels.reshape(-1, 2, THUMBNAIL // 2, 2, THUMBNAIL // 2, 3).mean(axis=(2, 4)).reshape(len(pixels), -1)
    alike = sorted(KDTree(quarters).query_pairs(SAME_LEVELS / 3, p=np.inf))
    return [
        (indices[one], indices[other]) for one, other in alike if abs(pixels[one] - pixels[other]).max() <= SAME_LEVELS
    ]


def refuse_leaks(records: list[Record]) -> None:
    near = {
        f"the road between {records[a].record_id} and {records[b].record_id}": [a, b] for a, b in _neighbours(records)
    }
    _refuse_crossings(records, _ties(records) | near)


def _refuse_crossings(records: list[Record], ties: dict[str, list[int]]) -> None:
    leaks = []
    for tie, members in ties.items():
        examples = {records[i].split: records[i].record_id for i in members if records[i].split}
        if len(examples) > 1:
            places = " and ".join(f"{split} (record {name})" for split, name in examples.items())
            leaks.append(f"{tie} is in {places}")
    if leaks:
        heading = f"{len(leaks)} location(s) or image(s) cross splits. Put each in one split:"
        raise InputError("\n  ".join([heading, *leaks[:20]]))


def split_like(records: list[Record], earlier: list[Record]) -> list[Record]:
    """Gives a record the split of the `earlier` ones that show its place. A student may have been trained on those."""
    # Two files can use one name for different images.
    both = [r.model_copy(update={"image": r.image_path and str(r.image_path.resolve())}) for r in (*earlier, *records)]
    met: list[set[Split]] = [set() for _ in records]
    for members in (*_ties(both).values(), *_neighbours(both)):
        splits = {split for index in members if index < len(earlier) and (split := earlier[index].split)}
        for index in members:
            if index >= len(earlier):
                met[index - len(earlier)] |= splits
    places = [_plain(record.location) if record.location else index for index, record in enumerate(records)]
    of_place: dict[str | int, set[Split]] = defaultdict(set)
    for place, splits in zip(places, met, strict=True):
        of_place[place] |= splits
    assigned = []
    for record, place, splits in zip(records, places, met, strict=True):
        # A location lies in one split, so its records that meet another one are left out.
        split = min(of_place[place], key=SPLITS.index, default=None)
        change = {"split": split} if splits <= {split} else GAP
        assigned.append(record if record.split or record.between_splits else record.model_copy(update=change))
    return assigned


def assign_splits(records: list[Record], shares: tuple[float, float, float], seed: int = 0) -> list[Record]:
    """Gives every record a split. A record's own split is kept, and draws its whole location with it.

    Where two splits meet on a road, one of the two neighbours is left with none, as a gap between them.
    """
    if min(shares) < 0 or abs(sum(shares) - 1) > 1e-6:
        raise InputError("The shares of train, val and test must not be negative, and must add up to 1.")
    ties, neighbours = _ties(records), _neighbours(records)
    _refuse_crossings(records, ties)
    linked = DisjointSet(range(len(records)))
    for members in ties.values():
        for member in members[1:]:
            linked.merge(members[0], member)
    # A surveyed network is one chain of neighbours, which must still be cut somewhere.
    largest = len(records) * min(filter(None, shares))
    for one, other in neighbours:
        fits = linked.subset_size(one) + linked.subset_size(other) <= largest
        if fits and len({records[i].split for i in linked.subset(one) | linked.subset(other)} - {None}) < 2:
            linked.merge(one, other)
    groups = sorted(sorted(group) for group in linked.subsets())
    random.Random(seed).shuffle(groups)  # nosec B311 - not for security

    def own_split(group: list[int]) -> Split | None:
        return next((records[i].split for i in group if records[i].split), None)

    share = dict(zip(SPLITS, shares, strict=True))
    open_splits = [split for split in SPLITS if share[split]]
    counts: Counter[Split] = Counter()
    assigned = list(records)
    # Settled groups first, then the largest: each goes to the split that is least full for its share.
    for group in sorted(groups, key=lambda group: (own_split(group) is None, -len(group))):
        split = own_split(group) or min(open_splits, key=lambda split: counts[split] / share[split])
        counts[split] += len(group)
        for index in group:
            if not (records[index].split or records[index].between_splits):
                assigned[index] = records[index].model_copy(update={"split": split})
    for pair in neighbours:
        if len({assigned[index].split for index in pair} - {None}) == 2:
            index = min(pair, key=lambda index: (bool(records[index].split), assigned[index].split != "train"))
            assigned[index] = assigned[index].model_copy(update=GAP)
    _refuse_crossings(assigned, ties)
    return assigned
