"""Verdicts on sites, and the queue's purpose."""

import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path

import geopandas
import numpy as np
import openpyxl
import pytest
import shapely

from district.results_file import simulate
from district.trials import review_trial
from egarsa import pipeline
from egarsa.errors import InputError
from egarsa.pipeline import Selection
from egarsa.results.export.field_project import data_file
from egarsa.results.opening import reading
from egarsa.results.reviews import queue
from tests.support.samples import place, write_roads
from tests.support.site import egarsa, read_layer
from tests.support.surveys import with_two_sites


@pytest.fixture
def audited(site):
    return with_two_sites(site)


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


@pytest.mark.parametrize("segment_m", [250, 600, 1000])
def test_a_verdict_keeps_its_ends_through_another_segment_length(audited, segment_m):
    pipeline.review_site(audited.output, audited.column("stretches", "site_id")[0], "treated")
    with pytest.raises(InputError, match="too long") if segment_m == 1000 else nullcontext():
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


@pytest.mark.parametrize(
    ("layer", "named"), [("other_places", "the column depth_m of other_places"), ("culverts", "the layer culverts")]
)
def test_what_a_team_added_to_its_project_is_never_replaced(audited, layer, named):
    project = audited.folder / "visit.qgs"
    pipeline.export(audited.output, project)
    own = geopandas.GeoDataFrame({"depth_m": [1.5]}, geometry=[shapely.Point(place(1400, 3))], crs=4326)
    own[:0].to_file(data_file(project), layer=layer)
    pipeline.export(audited.output, project, overwrite=True)
    own.to_file(data_file(project), layer=layer)
    with pytest.raises(InputError, match=named):
        pipeline.export(audited.output, project, overwrite=True)


def test_a_verdict_on_road_that_was_split_since_the_export_is_not_cut_short(audited):
    path = audited.folder / "visit.xlsx"
    pipeline.export(audited.output, path, Selection("stretches"))
    fill_in(path, "treated")
    write_roads(audited.roads, [(0, 0), (500, 0)], [(500, 0), (2000, 0)], properties=[{"ref": "A"}, {"ref": "B"}])
    audited.audit(road_field="ref", overwrite=True)
    assert "was split" in pipeline.import_verdicts(audited.output, path).unmatched[0] and not treated(audited)
