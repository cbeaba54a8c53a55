import json

import pyarrow
import pyarrow.parquet
import pytest

from egarsa.dataset.bdarsa import BD_ARSA, download
from egarsa.dataset.records import read_records
from egarsa.dataset.restore import Restoration
from egarsa.errors import Stopped
from tests.support.samples import noise, place, record, write_jsonl
from tests.support.servers import Reply, jpeg
from tests.support.site import egarsa

PHOTO = jpeg(noise(0)).body


def test_the_download_keeps_the_published_splits(hub, tmp_path):
    street = record("s", image=None, split=None, panoid="P", lat=24, lon=90, heading=45)
    hub.repositories[BD_ARSA] = {
        "data/train.jsonl": json.dumps(record("g", image="images/g.jpg", split=None)).encode(),
        "data/validation.jsonl": json.dumps(street).encode(),
        "images/g.jpg": PHOTO,
    }
    done = egarsa("dataset", "download", "-o", tmp_path / "set")
    assert done.returncode == 0 and "CC BY 4.0" in done.stdout, done.stderr
    expert, street = read_records(tmp_path / "set" / "records.jsonl")
    assert (expert.split, expert.image_path.read_bytes()) == ("train", PHOTO)
    assert (street.split, street.pano_id, street.latitude, street.has_image) == ("val", "P", 24, False)


def test_parquet_with_embedded_images_is_read(tmp_path, feedback):
    rows = [record("g", image={"bytes": PHOTO, "path": "g.jpg"}, split=None)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "test-00000-of-00001.parquet")
    download(tmp_path / "set", feedback, str(tmp_path))
    (expert,) = read_records(tmp_path / "set" / "records.jsonl", "test")
    assert expert.image_path.read_bytes() == PHOTO


@pytest.fixture
def records(tmp_path, google):
    google.panoramas = {"A": place(0), "B": place(50), "T": place(99), "replacement": place(200)}
    views = [("A", "test"), ("B", "test"), ("gone", "test"), ("T", "train")]
    rows = [
        record(p, image=None, pano_id=p, heading=45.5, latitude=24, longitude=place(200)[0], split=s) for p, s in views
    ]
    return write_jsonl(tmp_path / "records.jsonl", rows)


def test_nothing_is_fetched_before_the_cost_and_terms_are_accepted(records, google):
    done = egarsa("dataset", "restore", records, "--split", "test", input="")
    assert done.returncode == 2 and "USD 0.02" in done.stderr and "terms" in done.stderr
    assert not google.requests


def test_vanished_panoramas_are_left_out_and_never_replaced(records, google):
    done = egarsa("dataset", "restore", records, "--split", "test", "--yes")
    assert done.returncode == 0 and "1 whose panorama has vanished" in done.stdout
    assert sorted((query["pano"], query["heading"]) for query in google.billed) == [("A", "45.5"), ("B", "45.5")]
    assert [(r.record_id, r.has_image) for r in read_records(records)] == [("A", True), ("B", True), ("T", False)]
    assert [r.record_id for r in read_records(records.with_suffix(".vanished.jsonl"))] == ["gone"]


def test_a_restore_resumes_and_a_passing_fault_drops_nothing(records, google, feedback):
    google.fault = lambda request: Reply(b"", 503) if request.query["pano"] == "B" else None
    assert Restoration(records, ["test"]).run(feedback).failed == 1
    google.fault = lambda request: Reply({"status": "OVER_QUERY_LIMIT"})
    with pytest.raises(Stopped, match="quota"):
        Restoration(records, ["test"]).run(feedback)
    google.fault = lambda request: None
    assert Restoration(records, ["test"]).run(feedback).restored == 1
    assert [query["pano"] for query in google.billed] == ["A", "B"]
