import shutil
import sqlite3
from contextlib import closing

import geopandas
import numpy as np
import pyogrio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from egarsa import pipeline
from egarsa.errors import Cancelled, InputError
from egarsa.model.options import ModelOptions
from egarsa.model.profile import Profile
from egarsa.results.opening import locked, reading
from egarsa.results.store import spatial_index
from egarsa.results.store.attributes import attribute_names
from egarsa.results.store.schema import FORMAT_VERSION, ROW_TYPES, SegmentRow, columns
from tests.support.samples import audit_json, noise, place, write_roads

# By the width of the photo.
ANSWERS = {
    90: (
        audit_json("Low", ["drainage"], "Clear the drain."),
        {"Low": np.log(0.7), "Med": np.log(0.2), "High": np.log(0.1)},
    ),
    91: (
        audit_json("High", ["drainage", "intersection"], "Rebuild."),
        {"High": np.log(0.3), "Med": np.log(0.1), "Low": np.log(0.1)},
    ),
    92: (audit_json("Medium", []), None),
    93: (audit_json("Low")[:150], None),
}


@pytest.fixture
def surveyed(site):
    site.server.auditor = lambda image: ANSWERS[image.width]
    for east, width, year in ((25, 90, 2020), (75, 91, 2024), (125, 92, 2024), (175, 93, 2019)):
        site.photo(east, image=noise(east, (width, 64)), taken=f"{year}:01:02 00:00:00")
    return site


def pick(row, names):
    return tuple(row[name] for name in names.split())


def test_layers_hold_values_worked_out_separately(surveyed):
    surveyed.audit()
    frames, segments = surveyed.rows("frames"), surveyed.rows("segments")
    assert [pick(frame, "status risk model_risk score") for frame in frames] == [
        ("audited", "Low", "Low", pytest.approx(20)),
        ("audited", "High", "High", pytest.approx(70)),
        ("audited", "Medium", "Medium", 50),
        ("failed", None, None, None),
        ("no_imagery", None, None, None),
        ("no_imagery", None, None, None),
    ]
    assert pick(frames[1], "p_low p_medium p_high") == pytest.approx((0.2, 0.2, 0.6))
    assert "cut off" in frames[3]["reason"]
    assert [
        pick(s, "status risk score n_stations n_frames n_high captured h_drainage h_junction") for s in segments
    ] == [
        ("assessed", "High", pytest.approx(45), 2, 2, 1, "2020-01-02", "High", "High"),
        ("partial", "Medium", 50, 2, 1, 0, "2024-01-02", "Not seen", "Not seen"),
        ("not_assessed", None, None, 2, 0, 0, None, None, None),
    ]
    assert segments[0]["advice"] == "Rebuild."
    assert pick(surveyed.rows("roads")[0], "length_m high_m medium_m low_m unknown_m") == (300, 100, 100, 0, 100)
    assert [pick(h, "frame_id category severity") for h in surveyed.rows("hazards")] == [
        (frames[0]["frame_id"], "drainage", "Low"),
        (frames[1]["frame_id"], "drainage", "High"),
        (frames[1]["frame_id"], "intersection", "High"),
    ]
    (run,) = surveyed.rows("runs")
    assert pick(run, "model outcome audited failed no_imagery") == ("student", "finished", 3, 1, 2)
    assert "unmeasured" in run["quality"] and "unmeasured" in surveyed.feedback.messages[0]


def test_a_rerun_retries_only_what_failed(surveyed):
    surveyed.audit()
    layers = {name: surveyed.rows(name) for name in ("frames", "segments", "roads", "hazards")}
    surveyed.server.images.clear()
    surveyed.audit()
    assert [image.width for image in surveyed.server.images] == [93]
    assert {name: surveyed.rows(name) for name in layers} == layers


def test_offsets_change_the_rating_and_not_the_answers(surveyed):
    Profile(name="shifted", base="any", risk_offsets=(0, 2, 0)).save(surveyed.folder)
    options = {"model": "student", "server": surveyed.server.url, "profile": str(surveyed.folder)}
    surveyed.audit(model=ModelOptions(**options))
    assert surveyed.column("frames", "risk")[:2] == ["Low", "High"]
    surveyed.audit(model=ModelOptions(**options, operating_point=True))
    assert surveyed.column("frames", "risk")[:2] == ["Medium", "Medium"]
    assert len(surveyed.server.images) == 5


@pytest.mark.parametrize("change", ["spacing", "instruction", "image size"])
def test_dropping_answers_needs_overwrite(surveyed, change):
    surveyed.audit()
    before = surveyed.output.read_bytes()
    (surveyed.folder / "prompt.txt").write_text("Audit.")
    served = {"model": "student", "server": surveyed.server.url}
    changed = {
        "spacing": {"spacing_m": 100},
        "instruction": {"model": ModelOptions(**served, prompt=surveyed.folder / "prompt.txt")},
        "image size": {"model": ModelOptions(**served, image_size=512)},
    }[change]
    with pytest.raises(InputError, match="would drop"):
        surveyed.audit(**changed)
    assert surveyed.output.read_bytes() == before
    counts = surveyed.audit(**changed, overwrite=True).counts
    assert len(surveyed.rows("answers")) == counts["audited"] and len(surveyed.rows("runs")) == 2


def test_other_files_are_not_replaced_unasked(surveyed):
    geopandas.read_file(surveyed.roads).to_file(surveyed.output)
    before = surveyed.output.read_bytes()
    with pytest.raises(InputError, match="not an audit"):
        surveyed.audit()
    roads, surveyed.roads = surveyed.roads, surveyed.output
    with pytest.raises(InputError, match="never written to"):
        surveyed.audit(overwrite=True)
    assert surveyed.output.read_bytes() == before
    surveyed.roads = roads
    assert surveyed.audit(overwrite=True).counts["audited"] == 3


def test_a_newer_file_and_a_second_run_are_refused(surveyed):
    surveyed.audit()
    with locked(surveyed.output), pytest.raises(InputError, match="Another run"):
        surveyed.audit()
    with closing(sqlite3.connect(surveyed.output)) as db, db:
        db.execute("UPDATE egarsa SET format_version = ?", [FORMAT_VERSION + 1])
    before = surveyed.output.read_bytes()
    with pytest.raises(InputError, match="newer"):
        surveyed.audit(overwrite=True)
    with pytest.raises(InputError, match="newer"):
        pipeline.review(surveyed.output, "any", "Low")
    assert surveyed.output.read_bytes() == before


def test_a_cancelled_run_keeps_its_answers(surveyed):
    surveyed.feedback.written = lambda: surveyed.server.images and surveyed.feedback.cancelled.set()
    with pytest.raises(Cancelled):
        surveyed.audit(model=ModelOptions("student", server=surveyed.server.url, batch_size=1))
    assert surveyed.column("frames", "status")[:3] == ["pending", "audited", "pending"]
    assert surveyed.column("segments", "status")[0] == "partial"
    assert surveyed.column("runs", "outcome") == ["cancelled"]


def test_a_copy_made_while_a_reader_has_it_open_is_whole(surveyed):
    surveyed.audit()
    with closing(sqlite3.connect(surveyed.output)) as reader:
        surveyed.feedback.written = lambda: reader.execute("SELECT * FROM frames").fetchall()
        surveyed.server.auditor = lambda image: ANSWERS[91]
        surveyed.audit()
        copy = shutil.copyfile(surveyed.output, surveyed.folder / "copy.gpkg")
    assert list(pyogrio.read_dataframe(copy, layer="segments").status[:2]) == ["assessed", "assessed"]
    near = pyogrio.read_dataframe(copy, layer="frames", bbox=(*place(60, -5), *place(130, 5)))
    assert list(near.chain_m.round()) == [75, 125]
    assert pyogrio.read_info(copy, layer="frames")["features"] == 6


def test_the_users_attributes_come_through_untouched(surveyed):
    own = {"code": "012042002", "risk": "mine", "Fid": 7, 'নাম "x"': "ঢাকা'; --", "lanes": 2, "width": 5.5}
    write_roads(surveyed.roads, [(0, 0), (300, 0)], properties=[own])
    surveyed.audit(road_field="code")
    segment = surveyed.rows("segments")[0]
    assert pick(segment, "road code risk src_risk src_Fid lanes width") == (
        "012042002",
        "012042002",
        "High",
        "mine",
        7,
        2,
        5.5,
    )
    assert segment['নাম "x"'] == "ঢাকা'; --"
    write_roads(surveyed.roads, [(0, 0), (300, 0)], properties=[{"lanes": "two"}])
    surveyed.audit()
    assert surveyed.column("segments", "lanes")[0] == "two" and "code" not in surveyed.rows("segments")[0]


@given(st.lists(st.sampled_from(["risk", "RISK", "src_risk", "fid", "geom", "name", "Name"]), unique=True))
def test_attribute_names_never_collide(names):
    taken = [*attribute_names(SegmentRow, names).values(), *columns(SegmentRow), "fid", "geom"]
    assert len({name.lower() for name in taken}) == len(taken)


def test_layer_fields_fit_a_shapefile():
    assert max(len(name) for kind in ROW_TYPES if kind.geometry_type for name in columns(kind)) <= 10


def test_a_missing_column_is_an_error(surveyed):
    surveyed.audit()
    with reading(surveyed.output) as file, pytest.raises(sqlite3.OperationalError, match="no such column"):
        file.column(SegmentRow, "riks")


def test_the_api_can_be_explored():
    assert {"audit", "plan", "review", "rank", "export", "RoadOptions"} <= set(dir(pipeline))
    assert "spacing_m: Metres between stations." in pipeline.RoadOptions.__doc__


@given(st.sampled_from([0, 1, 51, 52, 2601, 2602, 3000]), st.integers(0, 99))
def test_the_spatial_index_is_sound_and_finds_what_a_scan_finds(count, seed):
    chance, db = np.random.default_rng(seed), sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE tree USING rtree(id, minx, maxx, miny, maxy)")
    corners = chance.uniform(-90, 90, (count, 2))
    bounds = np.hstack([corners, corners + chance.uniform(0, 3, (count, 2))])
    spatial_index.rebuild(db, "tree", bounds, 1 + seed)
    db.execute("INSERT INTO tree VALUES (9999, -5, -5, -5, -5)")
    db.execute("DELETE FROM tree WHERE id = 1")
    found = {row[0] for row in db.execute("SELECT id FROM tree WHERE maxx >= 0 AND minx <= 40 AND maxy >= 0")}
    assert db.execute("SELECT rtreecheck('tree')").fetchone() == ("ok",)
    assert found == {
        fid for fid, (west, _, east, north) in enumerate(bounds, 1 + seed) if east >= 0 and west <= 40 and north >= 0
    } - {1}
