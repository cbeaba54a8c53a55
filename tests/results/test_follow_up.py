"""Verdicts on sites, the queue's purpose, and before and after."""

import sqlite3
from contextlib import closing
from pathlib import Path

import geopandas
import numpy as np
import openpyxl
import pytest
import shapely

from district.before_after import change_trial
from district.results_file import simulate
from district.trials import review_trial
from egarsa import pipeline
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.pipeline import Selection
from egarsa.results.export.field_project import data_file
from egarsa.results.opening import reading, writing
from egarsa.results.reviews import queue
from egarsa.results.store.schema import RunRow, SegmentRow, Settings
from tests.support.samples import audit_json, noise, place, save_photo, write_roads
from tests.support.site import Site, egarsa, read_layer

CHANCES = [*[0.3] * 6, *[0.95] * 6, *[0.3] * 12, None, None, *[0.85] * 4, *[0.3] * 10]


@pytest.fixture
def audited(site):
    write_roads(site.roads, [(0, 0), (2000, 0)])
    site.rate(*CHANCES)
    site.audit()
    return site


def listed(site):
    return [(row["from_m"], row["status"], row["status_on"], row["site_note"]) for row in site.rows("stretches")]


def test_a_filled_in_workbook_decides_its_sites_once(audited):
    path = audited.folder / "visit.xlsx"
    pipeline.export(audited.output, path, Selection("stretches"))
    book = openpyxl.load_workbook(path)
    sheet = book["Field"]
    sheet["D2"], sheet["E2"], sheet["F2"] = "Treated", "14/03/2026", "=barrier built"
    sheet["F2"].data_type = "s"
    sheet.append([None, "S-NOSUCH", None, "confirmed"])
    sheet.append([None, None, None, "confirmed", "2026-03-15", "no photo here", *place(1250, 5)[::-1]])
    book.save(path)
    first = pipeline.import_verdicts(audited.output, path)
    assert first.added == 2 and [row[:47] for row in first.unmatched] == [
        "row 4: There is no site S-NOSUCH in this audit."
    ]
    expected = [
        (1200, "confirmed", "2026-03-15", "no photo here"),
        (1300, "open", None, None),
        (300, "treated", "2026-03-14", "=barrier built"),
    ]
    assert listed(audited) == expected
    assert "Added 0 verdict(s). 2 were" in egarsa("review", audited.output, "--from", path).stdout
    audited.audit()
    assert listed(audited) == expected and len(audited.rows("verdicts")) == 2
    assert {row["chainage"] for row in pipeline.works(audited.output).table.rows} == {"1+300 to 1+500"}


def read(site, *lines):
    (site.folder / "visit.csv").write_text("\n".join(lines))
    site.feedback.messages.clear()
    return pipeline.import_verdicts(site.output, site.folder / "visit.csv", feedback=site.feedback)


def test_a_position_does_not_overrule_a_sites_own_row_and_must_lie_at_its_site(audited):
    first, second = audited.column("stretches", "site_id")
    inside, far = ("{},{}".format(*place(east, 5)) for east in (400, 1900))
    rows = [f",dismissed,{inside}", f"{first},confirmed,{inside}", f"{second},dismissed,{far}", f",open,{far}"]
    for added in (1, 0):
        found = read(audited, "site_id,verdict,longitude,latitude", *rows)
        assert found.added == added and audited.column("stretches", "status") == ["confirmed", "open"]
        assert f"400 m from {second}" in found.unmatched[0] and "another row gives as confirmed" in found.unmatched[1]


def test_an_old_file_does_not_undo_later_work_and_says_so(audited):
    frame_id, site_id = audited.column("frames", "frame_id")[0], audited.column("stretches", "site_id")[0]
    rows = "frame_id,site_id,verdict", f"{frame_id},,High", f",{site_id},dismissed"
    assert read(audited, *rows).added == 2 and not audited.feedback.messages
    pipeline.review(audited.output, frame_id, "Low")
    pipeline.review_site(audited.output, site_id, "confirmed")
    assert read(audited, *rows).added == 0 and audited.column("frames", "risk")[0] == "Low"
    assert "stays confirmed" in audited.feedback.messages[0] and "reviewed again" in audited.feedback.messages[1]
    assert read(audited, "site_id,verdict,Date of the visit", f"{site_id},dismissed,2025-01-01").added == 1
    assert listed(audited)[0][:2] == (300, "confirmed")
    read(audited, *rows[:2])
    assert egarsa("review", audited.output, "--from", audited.folder / "visit.csv", "--new").returncode == 0
    assert audited.column("frames", "risk")[0] == "High"


def test_a_field_project_is_replaced_only_once_it_is_read_and_a_pin_closes_no_site(audited):
    project = audited.folder / "visit.qgs"
    pipeline.export(audited.output, project)
    fill_in(project, "treated")
    for output in (project, data_file(project)):
        with pytest.raises(InputError, match="that the audit lacks"):
            pipeline.export(audited.output, output, overwrite=True)
    with pytest.raises(InputError, match="verdicts from the field"):
        pipeline.plan(audited.roads, data_file(project), overwrite=True)
    pipeline.import_verdicts(audited.output, project)
    pipeline.export(audited.output, project, overwrite=True)
    fill_in(project, "treated")
    with pytest.raises(InputError, match="that the audit lacks"):
        pipeline.export(audited.output, project, overwrite=True)
    fill_in(project, None)
    (log := Path(f"{data_file(project)}-shm")).touch()
    pipeline.export(audited.output, project, overwrite=True)
    assert not log.exists()
    pin = geopandas.GeoDataFrame({"verdict": ["dismissed"]}, geometry=[shapely.Point(place(1400, 3))], crs=4326)
    pin.to_file(data_file(project), layer="other_places")
    (cause,) = pipeline.import_verdicts(audited.output, project).unmatched
    assert "1+300 to 1+500. To close all of that" in cause
    with pytest.raises(InputError, match="cannot take"):
        pipeline.export(audited.output, project, overwrite=True)
    pipeline.export(audited.output, audited.folder / "sites.kml", Selection("stretches"))
    assert "Status: treated" in (audited.folder / "sites.kml").read_text().replace("&lt;/b&gt;", "")


def fill_in(path, verdict, date=None):
    """Gives the first site of a workbook or a field project this verdict."""
    if path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        book["Field"]["D2"], book["Field"]["E2"] = verdict, date
        book.save(path)
    else:
        sites = geopandas.read_file(data_file(path), layer="sites")
        sites.assign(verdict=[verdict, *[None] * (len(sites) - 1)]).to_file(data_file(path), layer="sites")


def treated(site):
    return [(row["from_m"], row["to_m"]) for row in site.rows("stretches") if row["status"] == "treated"]


@pytest.mark.parametrize("name", ["visit.xlsx", "visit.qgs"])
@pytest.mark.parametrize(("sent_m", "now_m"), [(500, 100), (100, 500)])
def test_a_verdict_is_of_the_road_that_the_team_was_sent_to(audited, name, sent_m, now_m):
    pipeline.rank(audited.output, sent_m)
    sent = pipeline.export(audited.output, audited.folder / name, Selection("stretches")).rows[0]
    fill_in(audited.folder / name, "treated")
    pipeline.rank(audited.output, now_m)
    assert (sent["from_m"], sent["to_m"]) not in [(row["from_m"], row["to_m"]) for row in audited.rows("stretches")]
    assert pipeline.import_verdicts(audited.output, audited.folder / name).added == 1
    assert treated(audited) == [(sent["from_m"], sent["to_m"])]
    audited.audit()
    assert treated(audited) == [(sent["from_m"], sent["to_m"])]
    assert pipeline.import_verdicts(audited.output, audited.folder / name).known == 1


@pytest.mark.parametrize(("sent_m", "now_m"), [(500, 100), (100, 500)])
@pytest.mark.parametrize("date", ["2026-01-01", "2026-08-01"])
def test_two_verdicts_that_agree_cover_the_road_of_both(audited, sent_m, now_m, date):
    path = audited.folder / "visit.xlsx"
    pipeline.rank(audited.output, sent_m)
    pipeline.export(audited.output, path, Selection("stretches"))
    fill_in(path, "treated", date)
    pipeline.rank(audited.output, now_m)
    pipeline.review_site(audited.output, audited.column("stretches", "site_id")[0], "treated", "2026-05-01")
    assert pipeline.import_verdicts(audited.output, path).added == 1
    audited.audit()
    assert treated(audited) == [(300, 600)]


@pytest.mark.parametrize(("date", "cause"), [(None, "no date"), ("2026-08-01", "is treated on 0+300 to 0+600")])
def test_a_row_does_not_open_treated_road_unless_that_is_plain(audited, date, cause):
    path = audited.folder / "visit.xlsx"
    pipeline.rank(audited.output, 100)
    site_id = pipeline.export(audited.output, path, Selection("stretches")).rows[0]["site_id"]
    fill_in(path, "confirmed", date)
    pipeline.rank(audited.output, 500)
    pipeline.review_site(audited.output, audited.column("stretches", "site_id")[0], "treated", "2026-05-01")
    assert site_id in (said := pipeline.import_verdicts(audited.output, path).unmatched[0]) and cause in said
    assert treated(audited) == [(300, 600)]


@pytest.mark.parametrize("segment_m", [250, 1000])
def test_a_verdict_keeps_its_ends_through_another_segment_length(audited, segment_m):
    pipeline.review_site(audited.output, audited.column("stretches", "site_id")[0], "treated")
    audited.audit(segment_m=segment_m)
    audited.audit()
    assert treated(audited) == [(300, 600)]


def test_a_verdict_finds_its_road_after_that_was_redrawn(audited):
    path = audited.folder / "visit.xlsx"
    pipeline.export(audited.output, path, Selection("stretches"))
    fill_in(path, "treated")
    write_roads(audited.roads, [(-200, 6), (2000, 6)])
    audited.audit(overwrite=True)
    pipeline.rank(audited.output, 100)
    assert pipeline.import_verdicts(audited.output, path).added == 1 and treated(audited) == [(500, 800)]


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("chainage", "0+300 to 0+400", "is now 0+300 to 0+600"),
        ("site line", "LINESTRING (1 1, 2 2)", "does not lie at"),
        ("site line", "LINESTR", "damaged"),
    ],
)
def test_a_row_that_names_other_road_than_its_sites_is_not_used(audited, column, cell, cause):
    sheet = audited.folder / "visit.csv"
    sheet.write_text(f'site_id,verdict,{column}\n{audited.column("stretches", "site_id")[0]},treated,"{cell}"\n')
    assert cause in pipeline.import_verdicts(audited.output, sheet).unmatched[0] and not audited.rows("verdicts")


def test_the_latest_date_counts_and_open_gives_a_site_back(audited):
    site_id = audited.column("stretches", "site_id")[0]
    pipeline.review_site(audited.output, site_id, "dismissed", "2026-05-01")
    earlier = egarsa("review", audited.output, "--site", site_id.lower(), "--status", "confirmed", "--date", "2026-04")
    assert "is dismissed" in earlier.stdout and "that verdict is of 2026-05-01" in earlier.stderr
    assert listed(audited)[-1] == (300, "dismissed", "2026-05-01", None)
    assert egarsa("review", audited.output, "--site", site_id, "--status", "open").returncode == 0
    assert listed(audited)[0][:2] == (300, "open") and audited.column("stretches", "site_id")[0] == site_id
    with pytest.raises(InputError, match="day or the month"):
        pipeline.review_site(audited.output, site_id, "treated", "01/02/2026")


def test_a_verdict_that_is_taken_back_leaves_the_sites_as_they_were(audited):
    def review(*options):
        return egarsa("review", audited.output, f"--site={site_id}", *options)

    site_id, undecided = audited.column("stretches", "site_id")[0], audited.rows("stretches")
    pipeline.review_site(audited.output, site_id, "treated", "2026-03-14", "Guardrail built")
    before = audited.rows("stretches")
    pipeline.review_site(audited.output, site_id, "confirmed")
    assert review("--undo", "--status=open").returncode == 2 and review("--undo").returncode == 0
    assert audited.rows("stretches") == before
    pipeline.undo_site_review(audited.output, site_id.lower())
    assert audited.rows("stretches") == undecided
    with pytest.raises(InputError, match="no verdict to take back"):
        pipeline.undo_site_review(audited.output, site_id)


def test_works_end_a_verdict_with_no_date_and_an_old_visit_does_not_undo_works(audited):
    first, second = audited.column("stretches", "site_id")
    pipeline.review_site(audited.output, first, "confirmed")
    pipeline.review_site(audited.output, second, "treated")
    sheet = audited.folder / "late.csv"
    sheet.write_text(f"site_id,verdict,date\n{first},treated,2026-03-14\n{second},confirmed,2026-03-14\n")
    assert pipeline.import_verdicts(audited.output, sheet, feedback=audited.feedback).added == 2
    assert audited.column("stretches", "status") == ["treated"] * 2
    assert [text[:22] for text in audited.feedback.messages if " stays " in text] == [f"{second} stays treated"]


def test_a_date_in_the_future_is_refused_and_one_that_is_stored_does_not_stick(audited):
    site_id = audited.column("stretches", "site_id")[0]
    with pytest.raises(InputError, match="future"):
        pipeline.review_site(audited.output, site_id, "treated", "2962-03-14")
    pipeline.review_site(audited.output, site_id, "treated")
    with closing(sqlite3.connect(audited.output)) as db, db:
        db.execute("UPDATE verdicts SET dated = '2962-03-14'")
    assert pipeline.review_site(audited.output, site_id, "confirmed") == "confirmed"


@pytest.mark.parametrize("status", ["treated", "dismissed"])
def test_the_high_risk_export_leaves_out_closed_sites_and_any_other_marks_them(audited, status):
    def exported(name, **selection):
        pipeline.export(audited.output, audited.folder / name, Selection(**selection))
        return {row["from_m"]: row["site_state"] for row in read_layer(audited.folder / name, 0)}

    site_id = audited.column("stretches", "site_id")[0]
    pipeline.review_site(audited.output, site_id, status)
    assert exported("high.shp") == {1300: "open", 1400: "open"}
    assert exported("site.shp", min_risk="High", sites=(site_id,)) == dict.fromkeys((300, 400, 500), status)
    assert exported("all.shp", min_risk=None)[300] == status


def test_undo_leaves_no_trace(audited):
    before, frame_id = audited.rows("segments"), audited.column("frames", "frame_id")[8]
    pipeline.review(audited.output, frame_id, "Low")
    assert audited.rows("segments") != before
    pipeline.undo_review(audited.output, frame_id)
    assert audited.rows("segments") == before and not audited.rows("reviews")


@pytest.mark.parametrize("funded", [5, 40])
def test_the_queue_asks_about_the_sites_near_the_last_funded_one(tmp_path, funded):
    path = tmp_path / "audit.gpkg"
    simulate(path, seed=2, km=60)
    ranks = {segment["segment_id"]: segment["rank"] for segment in read_layer(path, "segments")}
    rank_of = {frame["frame_id"]: ranks[frame["segment_id"]] for frame in read_layer(path, "frames")}
    with reading(path) as file:
        listed = queue(file, 30, funded)
    assert [why for _, why in listed[:3]] == ["funding", "funding", "random"]
    assert funded / 2 <= np.median([rank_of[frame_id] for frame_id, why in listed if why == "funding"]) <= funded


def test_the_queue_puts_more_of_the_worst_road_into_the_first_sites_than_unsure_frames_do():
    assert np.mean([review_trial(seed)["more metres with the queue"] for seed in range(3000, 3040)]) > 0


def test_works_show_and_noise_does_not(tmp_path):
    worked, idle = (
        change_trial(tmp_path, 1, fall=2, km=80, sites=12),
        change_trial(tmp_path, 1, fall=0, km=80, sites=12),
    )
    assert worked["untreated road called changed"] <= 0.05 and worked["treated road called better"] >= 0.6
    assert worked["effect is clear"] and worked["effect"] < -10 and not idle["effect is clear"]


def test_works_on_a_third_of_the_road_are_not_taken_for_noise(tmp_path):
    found = change_trial(tmp_path, 1, fall=2, km=15, sites=22)
    assert found["treated road called better"] >= 0.5 and found["untreated road called changed"] <= 0.1


@pytest.mark.parametrize("again_m", [400, 600])
def test_old_road_that_was_not_surveyed_again_is_not_compared_and_its_file_is_kept(site, again_m):
    write_roads(site.roads, [(0, 0), (1000, 0)])
    site.rate(*[0.9] * 20)
    site.audit(segment_m=1000)
    later, roads = site.folder / "later.gpkg", write_roads(site.folder / "later.geojson", [(again_m, 0), (0, 0)])
    pipeline.audit(roads, later, site.photos, pipeline.ModelOptions("student", server=site.server.url))
    found = pipeline.compare(site.output, later)
    assert found.km["not_compared"] == pytest.approx(1 - again_m / 1000, abs=0.001)
    assert sum(found.km.values()) == pytest.approx(1, abs=0.001)
    with pytest.raises(InputError, match="never replaced"):
        pipeline.compare(site.output, later, site.roads, overwrite=True)
    with pytest.raises(InputError, match="never replaced"):
        pipeline.summarise([site.output, later], site.roads, overwrite=True)
    with writing(later, Feedback()) as file, file.transaction():
        file.change(RunRow, {"revision": "a copy"})
    assert pipeline.compare(site.output, later).km == found.km
    with writing(later, Feedback()) as file, file.transaction():
        file.change(Settings, {"head": "{}"})
    with pytest.raises(InputError, match="learned from its own reviews"):
        pipeline.summarise([site.output, later])


def test_only_works_between_the_two_surveys_count_and_the_earlier_audit_comes_first(tmp_path):
    old, new = tmp_path / "old.gpkg", tmp_path / "new.gpkg"
    for survey, (path, taken) in enumerate([(old, "2025-03-10"), (new, "2026-03")]):
        simulate(path, km=20, gaps=0, survey=survey)
        with writing(path, Feedback()) as file, file.transaction():
            file.change(SegmentRow, {"captured": taken})
    site_ids = [row["site_id"] for row in read_layer(old, "stretches")]
    dates = ["2025-09-01", "2026-03-31", "2025", None, "2026-04-01", "2025-03-09"]
    for site_id, date in zip(site_ids, dates, strict=False):
        pipeline.review_site(old, site_id, "treated", date)
    found = pipeline.compare(old, new)
    assert found.works.sites == 4 and found.left_out == sorted(site_ids[4:6]) and "2 treated site(s) are" in str(found)
    with pytest.raises(InputError, match="earlier audit first"):
        pipeline.compare(new, old)


def test_audits_match_by_place_and_only_by_one_model(audited):
    (audited.folder / "later").mkdir()
    later = Site(audited.folder / "later", audited.server)
    write_roads(later.roads, [(1700, 6), (0, 6)], [(450, -300), (450, -40)])
    later.rate(*CHANCES[:6], *[0.05] * 6, *CHANCES[12:])
    later.audit(segment_m=50)
    assert egarsa("compare", audited.output, later.output, "-o", later.folder / "change.gpkg").returncode == 0
    rows = read_layer(later.folder / "change.gpkg", "change")
    assert {1700 - row["to_m"] for row in rows if row["change"] == "better" and row["to_m"] % 50 < 1} >= {
        350,
        400,
        450,
        500,
    }
    assert "worse" not in {row["change"] for row in rows}
    assert sum(row["to_m"] - row["from_m"] for row in rows if row["change"] == "not_compared") == pytest.approx(
        660, abs=1
    )
    later.server.models = [{"id": "other"}]
    later.audit(model=pipeline.ModelOptions("other", server=later.server.url), overwrite=True)
    with pytest.raises(InputError, match="do not compare"):
        pipeline.compare(audited.output, later.output)


@pytest.mark.parametrize("shift", [-1, 1])
def test_a_shift_of_all_scores_is_named_and_is_no_change(tmp_path, shift):
    def another_camera(district):
        district.true_risk += shift
        district.true_risk[100:120] -= 4

    simulate(tmp_path / "old.gpkg", km=40, gaps=0)
    simulate(tmp_path / "new.gpkg", km=40, gaps=0, survey=1, change=another_camera)
    found = pipeline.compare(tmp_path / "old.gpkg", tmp_path / "new.gpkg")
    changes = [row["change"] for row in found.table.rows]
    assert changes[51:59].count("better") >= 6 and changes.count("unclear") > 0.93 * len(changes)
    assert found.shift * shift > 5 and "Another camera" in str(found)


EAST, WEST = [(0, 6), (1000, 6)], [(1000, -6), (0, -6)]


def drive(site, folder, north, heading, high):
    """A photo every 50 m. Where `high` holds, the model sees a blind bend."""
    site.server.auditor = lambda image: (audit_json("High" if image.width == 65 else "Low", ["road_markings"]), None)
    for shot, east in enumerate(sorted(range(25, 1000, 50), reverse=heading == 270)):
        taken = f"2026:01:02 {heading // 90:02}:{shot // 10:02}:{shot % 10 * 6:02}"
        image = noise(east + heading, (65 if high(east) else 64, 64))
        save_photo(site.folder / folder / f"{heading}_{east}.jpg", image, place(east, north), heading, taken)
    return site.folder / folder


@pytest.mark.parametrize("is_divided", [False, True])
def test_a_hazard_of_one_direction_is_compared_only_with_that_direction(site, is_divided):
    def audit(name, photos, *lines):
        site.output = site.folder / f"{name}.gpkg"
        lines = lines if is_divided else [[(0, 0), (1000, 0)]]
        write_roads(site.roads, *lines, properties=[{"oneway": "yes" if is_divided else "no"}] * len(lines))
        site.audit(photos, choice={"both_directions": not is_divided})
        return site.output

    east = drive(site, "photos/east", 6, 90, lambda m: 300 < m < 700)
    west = drive(site, "photos/west", -6, 270, lambda m: False)
    eastbound, westbound, both = audit("e", east, EAST), audit("w", west, WEST), audit("b", [east, west], EAST, WEST)
    for old, new in ((both, eastbound), (both, westbound), (eastbound, both), (westbound, both)):
        found = pipeline.compare(old, new)
        assert found.km["better"] == found.km["worse"] == 0 and found.km["unclear"] == pytest.approx(1, abs=0.01)
    assert found.opposite_km == pytest.approx(int(is_divided), abs=0.01) and ("other way" in str(found)) == is_divided
    with pytest.raises(InputError, match="face opposite ways"):
        pipeline.compare(eastbound, westbound)
    assert "other way. A hazard" not in " ".join(site.feedback.messages)
    site.output = site.folder / "default.gpkg"
    site.audit()
    assert ("20 station(s) also have a photo" in " ".join(site.feedback.messages)) != is_divided
    mended = audit("m", [drive(site, "mended", 6, 90, lambda m: False), west], EAST, WEST)
    assert pipeline.compare(eastbound, mended).km["better"] >= 0.39


@pytest.mark.parametrize("ids", [("N1", "N1"), ("N1E", "N1W")])
def test_a_verdict_keeps_to_its_carriageway(site, ids):
    def treated(north, *sides):
        lines = [[(x, y + north) for x, y in (EAST, WEST)[side]] for side in sides]
        write_roads(site.roads, *lines, properties=[{"ref": ids[side], "oneway": "yes"} for side in sides])
        site.audit(road_field="ref", overwrite=True)
        return [is_eastbound(row) for row in site.rows("stretches") if row["status"] == "treated"]

    def is_eastbound(row):
        return row["geometry"].coords[0][0] < row["geometry"].coords[-1][0]

    for north, heading in ((6, 90), (-6, 270)):
        drive(site, "photos", north, heading, lambda m: 300 < m < 700)
    assert treated(0, 0, 1) == []
    pipeline.review_site(site.output, next(filter(is_eastbound, site.rows("stretches")))["site_id"], "treated")
    assert [treated(7, 0, 1), treated(7, 0, 1), treated(0, 0, 1)] == [[True]] * 3
    assert [treated(0, 1), treated(0, 1, 0)] == [[], [True]]
    redrawn = [(x, y + 4) for x, y in reversed(EAST)]
    write_roads(
        site.roads, redrawn, WEST, properties=[{"ref": ids[0], "oneway": "-1"}, {"ref": ids[1], "oneway": "yes"}]
    )
    site.audit(road_field="ref", overwrite=True)
    assert {row["geometry"].coords[0][1] > place(0)[1]: row["status"] for row in site.rows("stretches")} == {
        True: "treated",
        False: "open",
    }


@pytest.mark.parametrize(
    ("layouts", "expected"),
    [
        ([{"A": (0, 715, 2), "B": (715, 1000, 2)}], ("B", 0)),
        ([{"A": (0, 500, 0)}, {"A": (0, 1000, 4)}], ("A", 700)),
        ([{"A": (0, 1000, 4)}, {"A": (0, 500, 4)}, {"A": (0, 1000, 4)}], ("A", 700)),
    ],
)
def test_a_verdict_stays_on_a_redrawn_road_that_is_split_or_shortened_for_a_while(site, layouts, expected):
    drive(site, "photos", 0, 90, lambda m: 700 < m < 800)
    write_roads(site.roads, [(0, 0), (1000, 0)], properties=[{"ref": "A"}])
    site.audit(road_field="ref")
    pipeline.review_site(site.output, "A:1:700", "treated")
    for roads in layouts:
        lines = [[(start, north), (end, north)] for start, end, north in roads.values()]
        write_roads(site.roads, *lines, properties=[{"ref": name} for name in roads])
        site.audit(road_field="ref", overwrite=True)
    assert [(row["road"], row["from_m"]) for row in site.rows("stretches") if row["status"] == "treated"] == [expected]
