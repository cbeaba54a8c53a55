"""Splits that never cut a location: neighbouring views of one place would leak its answer into the test."""

import random
from collections import Counter, defaultdict

from scipy.cluster.hierarchy import DisjointSet

from egarsa.dataset.records import SPLITS, Record, Split
from egarsa.errors import InputError
from egarsa.io.digest import file_digest


def _ties(records: list[Record]) -> dict[str, list[int]]:
    """The records that share each location, panorama or image. Images are matched by content too."""
    ties = defaultdict(list)
    first_with_content: dict[str, str | None] = {}
    for index, record in enumerate(records):
        image = record.image
        if record.image_path and record.has_image:
            image = first_with_content.setdefault(file_digest(record.image_path), image)
        for kind, name in (("location", record.location), ("panorama", record.pano_id), ("image", image)):
            if name:
                ties[f"{kind} {name}"].append(index)
    return ties


def refuse_leaks(records: list[Record]) -> None:
    leaks = []
    for tie, members in _ties(records).items():
        examples = {records[i].split: records[i].record_id for i in members if records[i].split}
        if len(examples) > 1:
            places = " and ".join(f"{split} (record {name})" for split, name in examples.items())
            leaks.append(f"{tie} is in {places}")
    if leaks:
        heading = f"{len(leaks)} location(s) or image(s) cross splits. Put each in one split:"
        raise InputError("\n  ".join([heading, *leaks[:20]]))


def split_like(records: list[Record], earlier: list[Record]) -> list[Record]:
    """Gives a record the split of its location among the `earlier` ones, which a student may have been trained on."""
    splits = {record.location: record.split for record in earlier if record.location}
    return [r if r.split else r.model_copy(update={"split": splits.get(r.location or "")}) for r in records]


def assign_splits(records: list[Record], shares: tuple[float, float, float], seed: int = 0) -> list[Record]:
    """Gives every record a split. A record's own split is kept, and draws its whole location with it."""
    if min(shares) < 0 or abs(sum(shares) - 1) > 1e-6:
        raise InputError("The shares of train, val and test must not be negative, and must add up to 1.")
    refuse_leaks(records)
    linked = DisjointSet(range(len(records)))
    for members in _ties(records).values():
        for member in members[1:]:
            linked.merge(members[0], member)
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
            assigned[index] = records[index].model_copy(update={"split": records[index].split or split})
    refuse_leaks(assigned)
    return assigned
