import json
from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egarsa.dataset.records import Record, read_records
from egarsa.dataset.splits import assign_splits, refuse_leaks
from egarsa.dataset.statistics import describe
from egarsa.errors import InputError
from tests.support.samples import noise, record, write_corpus, write_jsonl
from tests.support.site import egarsa


def test_both_spellings_and_windows_files_read_alike(tmp_path):
    plain = record(1)
    other = plain | {
        "hazards": [
            {"hazard_name": "Faded", "hazard_category": "road_markings", "observation": "Worn.", "severity": "high"}
        ]
    }
    (tmp_path / "b.jsonl").write_bytes(f"\ufeff{json.dumps(other)}\r\n\r\n".encode())
    (a,), (b,) = read_records(write_jsonl(tmp_path / "a.jsonl", [plain])), read_records(tmp_path / "b.jsonl")
    assert a.model_dump() == b.model_dump()


def test_every_fault_is_named_by_its_line(tmp_path):
    rows = [
        record(1),
        record(2, "Severe"),
        record(1),
        record(4, recommendation=None),
        record(5, hazards=[{"name": "x", "category": "fire"}]),
    ]
    path = write_jsonl(tmp_path / "r.jsonl", rows)
    path.write_text(path.read_text() + '\n{"record_id": ')
    with pytest.raises(InputError) as refusal:
        read_records(path)
    lines = str(refusal.value).splitlines()[1:]
    expected = {2: "Severe", 3: "repeats line 1", 4: "no recommendation", 5: "fire", 7: "JSON"}
    assert len(lines) == len(expected)
    assert all(f"line {n}:" in line and cause in line for line, (n, cause) in zip(lines, expected.items(), strict=True))


def test_a_copy_of_an_image_under_another_name_is_a_leak(tmp_path):
    for name in "ab":
        noise(0).save(tmp_path / f"{name}.png")
    path = write_jsonl(tmp_path / "r.jsonl", [record("a", split="train", location="x"), record("b", location="y")])
    with pytest.raises(InputError, match=r"image a.png is in train \(record a\) and test \(record b\)"):
        refuse_leaks(read_records(path))


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 40)), min_size=1, max_size=40), st.integers(0, 9))
def test_splits_never_cut_a_location_or_a_panorama(places, seed):
    rows = [record(i, location=f"L{a}", pano_id=f"P{b}", split=None if i else "val") for i, (a, b) in enumerate(places)]
    split = assign_splits([Record.model_validate(row) for row in rows], (0.6, 0.2, 0.2), seed)
    seen = defaultdict(set)
    for one in split:
        seen[one.location].add(one.split)
        seen[one.pano_id].add(one.split)
    assert split[0].split == "val" and all(len(splits) == 1 and None not in splits for splits in seen.values())


def test_the_split_command_keeps_fields_and_images(tmp_path):
    rows = [
        json.loads(line) | {"split": None, "surveyor": "team 2"}
        for line in write_corpus(tmp_path, 14).read_text().splitlines()
    ]
    rows[0]["hazards"][0]["confidence"] = 0.9
    output = tmp_path / "elsewhere" / "split.jsonl"
    assert (
        egarsa(
            "dataset", "split", write_jsonl(tmp_path / "r.jsonl", rows), "-o", output, "--val", 0.1, "--test", 0.2
        ).returncode
        == 0
    )
    split = read_records(output)
    assert Counter(one.split for one in split) == {"train": 14, "val": 2, "test": 4}
    assert split[0].hazards[0].confidence == 0.9
    assert all(one.has_image and one.surveyor == "team 2" for one in split)
    (tmp_path / "3.png").unlink()
    (tmp_path / "4.png").write_text("Not a picture")
    check = egarsa("dataset", "check", output)
    assert check.returncode == 2 and "line 4: the image ../3.png is missing" in check.stderr
    assert "line 5: the image ../4.png is damaged" in check.stderr


def test_statistics_match_values_worked_out_separately(tmp_path):
    drain = {"name": "Blocked drain", "category": "drainage", "severity": "Low"}
    pole = {"name": "Pole", "category": "roadside_severity", "severity": "High"}
    scenes = [
        ("Low", [drain], "train"),
        ("Medium", [drain, pole], "train"),
        ("High", [pole], "test"),
        ("High", [drain, pole], "test"),
    ]
    path = write_jsonl(tmp_path / "r.jsonl", [record(i, r, hazards=h, split=s) for i, (r, h, s) in enumerate(scenes)])
    corpus = describe(read_records(path))
    assert corpus.prevalence["streetview"]["drainage"] == 0.75
    # Two equal categories of twelve: ln 2 / ln 12, and 10 / 12.
    assert (corpus.normalised_entropy, corpus.gini) == pytest.approx((0.278943, 0.833333), abs=1e-6)
    assert corpus.cramers_v == pytest.approx(
        {"category_by_severity": 1, "risk_train_by_test": 1, "category_train_by_test": 1 / 3}
    )
    assert corpus.jaccard == [("roadside_severity", "drainage", 0.5)]
    assert (corpus.mean_hazards, corpus.counting_rule_agreement, corpus.terms) == (1.5, 0.5, {"blocked drain": 3})
    assert egarsa("dataset", "stats", path, "--report", tmp_path / "s.html").returncode == 0
    assert "data:image/png" in (tmp_path / "s.html").read_text()
