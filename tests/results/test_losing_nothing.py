"""Ordinary slips: a moved folder, a full disk, a column of one's own."""

import shutil
import sqlite3
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyogrio
import pytest

from egarsa import pipeline
from egarsa.errors import InputError, Stopped
from egarsa.io import http
from egarsa.pipeline.reviewing import photos
from egarsa.results.store.geopackage import GeoPackage
from tests.support.disks import room_for
from tests.support.samples import Recorder, record, write_jsonl, write_roads
from tests.support.site import Site, egarsa, read_layer


@pytest.fixture
def audited(site):
    site.rate(0.9, 0.8, 0.2, 0.2, 0.7, 0.95)
    site.audit()
    return site


def run_sql(path, script):
    file = GeoPackage(path)
    file.db.executescript(script)
    file.close()


@pytest.mark.parametrize(
    "suffix", [".shp", ".zip", ".gpkg", ".geojson", ".kml", ".csv", ".xlsx", ".html", ".gpx", ".qgs"]
)
def test_a_disk_that_fills_at_any_point_leaves_the_old_export_whole(audited, suffix):
    output = audited.folder / "out" / f"a{suffix}"
    pipeline.export(audited.output, output)
    before = {path: path.read_bytes() for path in output.parent.rglob("*") if path.is_file()}
    for room in np.linspace(0, 0.97 * max(map(len, before.values())), 20).astype(int).tolist():
        with room_for(room), pytest.raises(Stopped, match="File too large"):
            pipeline.export(audited.output, output, overwrite=True)
        assert {path: path.read_bytes() for path in output.parent.rglob("*") if path.is_file()} == before


def test_a_locked_part_leaves_the_whole_old_shapefile(audited, monkeypatch):
    output = audited.folder / "out" / "a.shp"
    pipeline.export(audited.output, output)
    before, replace = {path: path.read_bytes() for path in output.parent.iterdir()}, Path.replace

    def as_on_windows(source, target):
        if source == output.with_suffix(".shx"):
            raise PermissionError(13, "It is being used by another process")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(Stopped, match="another process"):
        pipeline.export(audited.output, output, pipeline.Selection(min_risk=None), overwrite=True)
    assert {path: path.read_bytes() for path in output.parent.iterdir()} == before


@pytest.mark.parametrize("version", [1, 2])
def test_a_full_disk_or_a_kill_during_a_migration_loses_nothing(site, version):
    def dump():
        with sqlite3.connect(site.output) as db:
            return list(db.iterdump())

    with zipfile.ZipFile(Path(__file__).with_name(f"format-{version}.zip")) as archive:
        archive.extract("audit.gpkg", site.folder)
    before = dump()
    for room in range(0, 200_000, 10_000):
        with room_for(room), pytest.raises((Stopped, InputError)):
            pipeline.rank(site.output)
        assert dump() == before
    dying = "import os, sys; from egarsa import pipeline; from egarsa.results.derived import refresh; "
    dying += "refresh.store_styles = lambda *_: os.kill(os.getpid(), 9); pipeline.rank(sys.argv[1])"
    assert abs(subprocess.run([sys.executable, "-c", dying, site.output]).returncode) == 9
    assert dump() == before and pipeline.rank(site.output)


def test_a_report_never_replaces_data(tmp_path):
    records = write_jsonl(tmp_path / "r.jsonl", [record(1)])
    before = records.read_bytes()
    assert egarsa("dataset", "stats", records, "--report", records).returncode == 2 and records.read_bytes() == before
    assert [egarsa("dataset", "stats", records, "--report", tmp_path / "r.html").returncode for _ in range(2)] == [0, 0]


def test_a_moved_folder_finds_its_photos_and_protects_its_roads(tmp_path, server):
    (tmp_path / "first").mkdir()
    site = Site(tmp_path / "first", server)
    site.rate(0.2, 0.2)
    site.audit()
    frame_id, moved = site.column("frames", "frame_id")[0], site.folder.rename(tmp_path / "second")

    def is_shown():
        return isinstance(dict(photos(moved / "audit.gpkg", [frame_id], Recorder()))[frame_id], bytes)

    assert is_shown()
    with pytest.raises(InputError, match="never replaced"):
        pipeline.export(
            moved / "audit.gpkg", moved / "roads.geojson", pipeline.Selection(min_risk=None), overwrite=True
        )
    (moved / "photos").rename(tmp_path / "elsewhere")
    assert not is_shown() and pipeline.relink(moved / "audit.gpkg", tmp_path) == 2 and is_shown()


def test_columns_of_the_users_own_survive_reviews_and_reruns(audited):
    layers = ("frames", "segments", "stretches", "roads")
    for layer in layers:
        run_sql(
            audited.output,
            f"ALTER TABLE {layer} ADD my_{layer} TEXT; UPDATE {layer} SET my_{layer} = 'note ' || fid; "
            f"CREATE INDEX i_{layer} ON {layer} (my_{layer})",
        )
    before = {layer: set(audited.column(layer, f"my_{layer}")) for layer in layers}
    for frame_id in audited.column("frames", "frame_id")[:2]:
        pipeline.review(audited.output, frame_id, "Low")
    for frame_id in audited.column("frames", "frame_id")[:2]:
        pipeline.undo_review(audited.output, frame_id)
    write_roads(audited.roads, [(0, 0), (300, 0)], properties=[{"lanes": 2}])
    audited.audit()
    assert {layer: set(audited.column(layer, f"my_{layer}")) for layer in layers} == before
    run_sql(audited.output, "CREATE INDEX by_lanes ON segments (lanes)")
    write_roads(audited.roads, [(0, 0), (300, 0)])
    audited.audit()
    assert "lanes" not in audited.rows("segments")[0]


@pytest.mark.parametrize(
    "start, end, options, expected",
    [
        (0, 300, {"reverse": True}, [None, 20, 10]),
        (-100, 300, {}, [None, 10, 20, None]),
        (0, 300, {"road_field": "ref", "start_field": "start"}, [10, 20, None]),
        (0, 300, {"segment_m": 50}, [10, None, 20, None, None, None]),
        (300, 0, {"segment_m": 50}, [None, None, 20, None, None, None]),
    ],
)
def test_a_users_value_on_a_segment_stays_at_its_place(audited, start, end, options, expected):
    run_sql(
        audited.output,
        "ALTER TABLE segments ADD cost INTEGER; UPDATE segments SET cost = 10 * fid WHERE fid < 3; "
        "ALTER TABLE roads ADD owner TEXT; UPDATE roads SET owner = 'LGED'",
    )
    write_roads(audited.roads, [(start, 3), (end, 3)], properties=[{"ref": "N1", "start": 12_000}])
    for _ in range(2):
        audited.audit(**options)
        assert audited.column("segments", "cost") == expected and audited.column("roads", "owner") == ["LGED"]
    assert ("1 value(s) in your own columns" in " ".join(audited.feedback.messages)) == (10 not in expected)


def test_a_run_says_that_it_renames_the_roads_and_a_plan_that_it_drops_answers(audited):
    write_roads(audited.roads, [(0, 0), (300, 0)], properties=[{"ref": "N1"}])
    audited.audit(road_field="ref")
    assert not any("The last run took" in message for message in audited.feedback.messages)
    write_roads(audited.roads, [(0, 0), (190, 0)])
    pipeline.plan(audited.roads, audited.output, audited.photos, overwrite=True, feedback=audited.feedback)
    said = " ".join(audited.feedback.messages)
    assert "the roads' names from ref" in said and "2 of the 6 answers in audit.gpkg are dropped" in said


def test_a_column_on_the_segments_is_not_copied_over_what_is_written_on_a_site(audited):
    run_sql(audited.output, "ALTER TABLE segments ADD remark TEXT")
    pipeline.rank(audited.output)
    run_sql(audited.output, "ALTER TABLE stretches ADD remark TEXT; UPDATE stretches SET remark = 'mine'")
    pipeline.rank(audited.output)
    assert set(audited.column("stretches", "remark")) == {"mine"}
    run_sql(audited.output, "UPDATE segments SET remark = 'mine too'")
    write_roads(audited.roads, [(0, 0), (300, 0)], properties=[{"remark": "the road's"}])
    audited.audit()
    assert {(row["remark"], row["src_remark"]) for row in audited.rows("segments")} == {("mine too", "the road's")}


def test_relinked_photos_move_with_their_file_even_after_their_tags_were_edited(audited):
    work = audited.folder / "laptop" / "work"
    work.mkdir(parents=True)
    shutil.copy(audited.output, work)
    for photo in audited.photos.rename(work / "pics").iterdir():
        photo.write_bytes(b"\xff\xd8\xff\xfe\x00\x04hi" + photo.read_bytes()[2:])
    assert pipeline.relink(work / "audit.gpkg", work) == 6
    moved = work.rename(audited.folder / "moved") / "audit.gpkg"
    assert all(isinstance(jpeg, bytes) for _, jpeg in photos(moved, audited.column("frames", "frame_id"), Recorder()))
    with pytest.raises(InputError, match="never replaced"):
        pipeline.export(moved, shutil.copy(audited.roads, moved.parent), overwrite=True)
    with pytest.raises(InputError, match="not a folder"):
        pipeline.relink(moved, work)


def test_a_relink_leaves_the_path_of_a_photo_whose_disk_is_away(audited):
    for folder in ("work", "archive/2026", "local"):
        (audited.folder / folder).mkdir(parents=True)
    moved = Path(shutil.copy(audited.output, audited.folder / "work"))
    assert pipeline.relink(moved, audited.photos) == 6
    moved = moved.rename(audited.folder / "archive" / "2026" / moved.name)
    shutil.move(min(audited.photos.iterdir()), audited.folder / "local")
    away = audited.photos.rename(audited.folder / "away")
    assert pipeline.relink(moved, audited.folder / "local") == 1
    away.rename(audited.photos)
    assert all(Path(row["file"]).exists() for row in read_layer(moved, "frames"))


A, B, FAR = [(0, 0), (360, 0)], [(0, 12), (360, 12)], [(0, 300), (360, 300)]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([B[::-1]], [None, 7, 6, None]),
        ([[(300, 0), (360, 0)], [(300, 12), (360, 12)], [(300, 300), (360, 300)]], [4, 8, 12]),
        ([FAR], [9, 10, 11, 12]),
        ([[(600, 100), (600, 460)]], [None] * 4),
        ([B, FAR], [5, 6, 7, 8, 9, 10, 11, 12]),
        ([B, A, FAR], [5, 6, 7, 8, 1, 2, 3, 4, 9, 10, 11, 12]),
        ([[(100, 0), (360, 0)], B, FAR], list(range(2, 13))),
        ([[(x + 150, y + 900) for x, y in line] for line in (A, B, FAR)], list(range(1, 13))),
        ([A, B, [(0, 700), (360, 700)]], [*range(1, 9), None, None, None, None]),
    ],
)
def test_values_keep_to_their_carriageway_and_come_back_with_their_road(site, lines, expected):
    def plan(*lines):
        pipeline.plan(write_roads(site.roads, *lines), site.output)
        return [row.get("cost") for row in site.rows("segments")]

    plan(A, B, FAR)
    run_sql(site.output, "ALTER TABLE segments ADD cost INTEGER; UPDATE segments SET cost = fid")
    assert [plan(*lines), plan(*lines), plan(A, B, FAR)] == [expected, expected, list(range(1, 13))]
    assert plan(A) == plan([(x + 200, y + 150) for x, y in A]) == [1, 2, 3, 4]


def test_a_feature_id_never_passes_to_another_row(audited):
    def look():
        ids = {}
        for layer, key in {"stretches": "site_id", "segments": "segment_id", "frames": "frame_id"}.items():
            rows = pyogrio.read_dataframe(audited.output, layer=layer, fid_as_index=True, bbox=(-180, -90, 180, 90))
            assert sorted(rows[key]) == sorted(audited.column(layer, key)), "The spatial index finds every row."
            ids |= {(layer, fid): own for fid, own in rows[key].items()}
        assert all(ever.setdefault(place, own) == own for place, own in ids.items())
        return ids

    ever = {}
    before, sites = look(), audited.column("stretches", "site_id")
    audited.audit()
    assert look() == before
    for frame_id in audited.column("frames", "frame_id")[:2]:
        pipeline.review(audited.output, frame_id, "Low")
        look()
    assert audited.column("stretches", "site_id") != sites
    assert audited.column("stretches", "rank") == list(range(1, len(audited.rows("stretches")) + 1))
    write_roads(audited.roads, [(300, 0), (0, 0)])
    audited.audit()
    assert {layer for layer, _ in look().keys() & before.keys()} <= {"segments"}
    assert audited.column("frames", "risk") == ["High", "High", "Low", "Low", "Low", "Low"]
    assert all(audited.column("frames", "file"))


def test_a_users_values_stay_with_each_hazard_and_each_spot_of_one_frame(site):
    def kept():
        return [site.column(layer, "mine") == site.column(layer, "category") for layer in ("hazards", "spots")]

    write_roads(site.roads, [(0, 0), (2000, 0)])
    site.rate(*[0.9] * 20, (0.9, ["drainage", "intersection"]), *[0.9] * 19)
    site.audit()
    assert len(site.rows("spots")) == 2 and len(set(site.column("spots", "frame_id"))) == 1
    for layer in ("hazards", "spots"):
        run_sql(site.output, f"ALTER TABLE {layer} ADD mine TEXT; UPDATE {layer} SET mine = category")
    pipeline.review(site.output, site.column("spots", "frame_id")[0], "High")
    assert kept() == [True, True]
    site.audit()
    assert kept() == [True, True]
    # This is how release 0.3.0 left the value of a spot that was gone for the time being.
    run_sql(
        site.output,
        "DELETE FROM user_values; INSERT INTO user_values (layer, name, row_key, value) "
        "SELECT 'spots', 'mine', frame_id, 'old' FROM spots LIMIT 1; DELETE FROM spots",
    )
    pipeline.rank(site.output)
    assert site.column("spots", "mine") == ["old"] * 2


def test_a_users_numbers_are_exported_as_numbers_and_no_context_replaces_them(audited):
    run_sql(audited.output, "ALTER TABLE stretches ADD crashes MEDIUMINT; UPDATE stretches SET crashes = 21")
    (audited.folder / "crashes.csv").write_text("lat,lon\n24,90.0005")
    with pytest.raises(InputError, match="already has a field crashes"):
        pipeline.context(audited.output, audited.folder / "crashes.csv", "crashes")
    pipeline.export(audited.output, audited.folder / "sites.shp", pipeline.Selection("stretches"))
    assert {row["crashes"] for row in read_layer(audited.folder / "sites.shp", 0)} == {21}


def test_a_deleted_segment_is_named_and_a_rerun_rebuilds_it(audited):
    run_sql(audited.output, "DELETE FROM segments WHERE fid = 2")
    with pytest.raises(InputError, match="was deleted from the file"):
        pipeline.rank(audited.output)
    audited.audit()
    assert pipeline.rank(audited.output) and len(audited.rows("segments")) == 3


def test_a_segment_that_was_given_a_hazard_by_hand_is_named_and_a_rerun_rebuilds_it(site):
    write_roads(site.roads, [(0, 0), (4000, 0)])
    site.rate(*[0.9] * 80)
    site.audit()
    run_sql(site.output, "UPDATE segments SET h_embank = 'High' WHERE from_m = 100")
    with pytest.raises(InputError, match="1:100 was edited"):
        pipeline.rank(site.output)
    site.audit()
    assert pipeline.rank(site.output) and not site.rows("spots")


def test_a_users_column_on_old_stretches_reaches_the_site(site):
    with zipfile.ZipFile(Path(__file__).with_name("format-2.zip")) as archive:
        archive.extract("audit.gpkg", site.folder)
    run_sql(
        site.output, "ALTER TABLE stretches ADD status TEXT; UPDATE stretches SET status = 'tendered' WHERE rank = 1"
    )
    pipeline.rank(site.output)
    assert site.column("stretches", "src_status").count("tendered") == 1


def test_a_copy_of_the_main_file_alone_is_seconds_behind_and_says_it_is_unfinished(site):
    site.rate(0.9, 0.9, 0.9)
    copy = site.folder / "copy.gpkg"
    site.feedback.written = lambda: site.server.images and not copy.exists() and shutil.copy(site.output, copy)
    site.audit(model=pipeline.ModelOptions("student", server=site.server.url, batch_size=1))
    exported = pipeline.export(copy, site.folder / "a.csv")
    assert "Unfinished" in exported.about and "stopped before its end" in (site.folder / "a.csv").read_text("utf-8")


def test_edited_tags_leave_the_frame_and_its_review(site):
    site.photo(25, taken="2024:01:01 00:00:00")
    site.audit()
    pipeline.review(site.output, site.column("frames", "frame_id")[0], "Low")
    site.photo(25, taken="2024:02:02 00:00:00", comment=b"Edited by a photo manager")
    site.photo(30, taken="2026:01:01 00:00:00")
    site.audit()
    assert site.column("frames", "risk")[0] == "Low" and len(site.server.images) == 1
    assert "1 newer photo(s) are not used" in " ".join(site.feedback.messages)


def test_secrets_are_hidden_by_their_kind(monkeypatch):
    monkeypatch.setenv(
        "EGARSA_OVERHEAD_URL", "https://tiles.example/v4/abcdef0123456789abcd/{z}/{x}/{y}.png?apiKey=hunter22"
    )
    text = http.redact(
        "Bad key hunter22 for abcdef0123456789abcd at http://me:pw1@host/?x=1&access_token=zzz, Bearer abcdefgh1"
    )
    assert text == "Bad key [hidden] for [hidden] at http://me:[hidden]@host/?x=1&access_token=[hidden] Bearer [hidden]"


def test_a_read_only_file_is_named_as_the_cause(audited, monkeypatch):
    """Permissions do not bind the root user, so SQLite is asked to open it read-only."""
    frame_id, connect = audited.column("frames", "frame_id")[0], sqlite3.connect
    monkeypatch.setattr(
        sqlite3, "connect", lambda path, **options: connect(f"file:{path}?mode=ro", uri=True, **options)
    )
    with pytest.raises(Stopped, match="folder is read-only"):
        pipeline.review(audited.output, frame_id, "Low")


def test_a_users_value_on_an_old_station_with_no_image_survives_a_rerun(site):
    with zipfile.ZipFile(Path(__file__).with_name("format-1.zip")) as archive:
        archive.extract("audit.gpkg", site.folder)
    run_sql(site.output, "ALTER TABLE frames ADD why TEXT; UPDATE frames SET why = 'flooded' WHERE chain_m = 175")
    pipeline.plan(site.roads, site.output, overwrite=True)
    assert [frame["chain_m"] for frame in site.rows("frames") if frame["why"]] == [175]
