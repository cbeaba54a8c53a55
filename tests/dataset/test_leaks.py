"""Nothing that a model learned from may also measure it."""

from itertools import pairwise

import numpy as np
import pytest

from egarsa.dataset.records import read_records
from egarsa.dataset.splits import assign_splits, refuse_leaks, split_like
from egarsa.errors import InputError
from egarsa.evaluation.bootstrap import estimate
from tests.support.samples import noise, place, record, write_jsonl


@pytest.mark.parametrize("leak", ["picture", "spelling", "distance", None])
def test_splits_leak_by_picture_by_spelling_and_by_distance(tmp_path, leak):
    noise(1, (640, 480)).save(tmp_path / "1.png")
    noise(1 if leak == "picture" else 2, (640, 480)).resize((400, 300)).save(tmp_path / "2.jpg", quality=80)
    other = {
        "location": "market " if leak == "spelling" else "Ferry",
        "longitude": place(50 if leak == "distance" else 500)[0],
    }
    rows = [
        record(1, split="train", location="Market", latitude=24, longitude=90),
        record(2, image="2.jpg", latitude=24, **other),
    ]
    records = read_records(write_jsonl(tmp_path / "r.jsonl", [row | {"source": "teacher"} for row in rows]))
    if leak:
        with pytest.raises(InputError, match="cross splits"):
            refuse_leaks(records)
    else:
        assert refuse_leaks(records) is None


def test_splitting_a_whole_road_leaves_gaps_between_the_splits(tmp_path):
    rows = [
        record(n, source="teacher", split=None, location=str(n // 10), latitude=24, longitude=place(50 * n)[0])
        for n in range(200)
    ]
    splits = [
        own.split for own in assign_splits(read_records(write_jsonl(tmp_path / "r.jsonl", rows)), (0.6, 0.2, 0.2))
    ]
    assert set(splits) == {"train", "val", "test", None} and splits.count(None) < 10
    assert all(one == other or None in (one, other) for one, other in pairwise(splits))


def test_a_place_keeps_its_earlier_split_under_any_name(tmp_path):
    def at(metres):
        return {"source": "teacher", "latitude": 24, "longitude": place(metres)[0]}

    for folder, seeds in (("old", (1, 2, 3)), ("new", (11, 12, 13, 14, 3, 16))):
        (tmp_path / folder).mkdir()
        for number, seed in enumerate(seeds):
            noise(seed).save(tmp_path / folder / f"{number}.png")
    old = [("train", 0), ("test", 400), ("val", 5000)]
    old = [record(n, split=split, location=f"Bridge {n}", **at(metres)) for n, (split, metres) in enumerate(old)]
    new = [("A", 30), ("A", 200), ("A", 430), ("B", 380), ("C", 9000), ("D", 20_000)]
    new = [record(n, split=None, location=square, **at(metres)) for n, (square, metres) in enumerate(new)]
    old, new = (
        read_records(write_jsonl(tmp_path / name / "r.jsonl", own)) for name, own in (("old", old), ("new", new))
    )
    assigned = assign_splits(split_like(new, old), (1, 0, 0))
    assert [own.split for own in assigned] == ["train", "train", None, "test", "val", "train"]
    assert [own.may_be_learned_from for own in assigned] == [True, True, False, False, True, True]


def test_intervals_resample_whole_locations():
    """Twenty locations each repeat one value 25 times, so there are 20 observations and not 500."""
    cells = np.column_stack([np.repeat(np.arange(20) % 2, 25), np.ones(500)])
    found = estimate(
        lambda sums: {"share": sums[..., 0] / sums[..., 1]}, cells, locations=[str(n // 25) for n in range(500)]
    )
    assert found["share"].high - found["share"].low == pytest.approx(2 * 1.96 * 0.5 / 20**0.5, abs=0.07)
