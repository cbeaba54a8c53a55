"""The real dock, in QGIS Desktop."""

import time

import psutil
import pytest

from tests.support.desktop import in_desktop
from tests.support.samples import place, write_roads
from tests.support.servers import ModelServer
from tests.support.site import Site, read_layer, reviewed_by_the_shoulder
from tools.scratch_qgis import ScratchQgis


@pytest.fixture
def form(site):
    write_roads(site.roads, [(0, 0), (1000, 0), (1600, 800)])
    return {"roads": site.roads, "PHOTO_FOLDER": site.photos, "OUTPUT": site.output, "SERVER": site.server.url}


CHANCES = (*([0.2, 0.2, 0.9, 0.9] * 9), (0.9, []), 0.7)
SCENARIOS = """an_input_as_the_output plan click_and_step review_two_frames chart_and_hazard_map export_and_report
rank_through_processing review_by_keyboard reload_the_plugin district learn_from_reviews
choices_on_a_mac two_audits budget_from_processing review_while_saving site_verdicts_by_keyboard rank_while_editing
roads_are_remembered edit_during_a_ranking verdicts_on_moved_sites"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory, plugin_zip):
    """Returns what a scenario saw. They all run in one QGIS, each on its own copy of a finished audit."""
    with ModelServer() as server:
        site = Site(tmp_path_factory.mktemp("site"), server)
        write_roads(site.roads, [(0, 0), (2000, 0)])
        site.rate(*CHANCES)
        site.audit()
    form = {"PHOTO_FOLDER": site.photos, "OUTPUT": site.folder / "new.gpkg", "SERVER": server.url}
    form["reviewed"] = reviewed_by_the_shoulder(site.folder)[0]
    qgis = ScratchQgis(tmp_path_factory.mktemp("qgis"), plugin_zip)
    outcomes = in_desktop(
        qgis, "several", names=SCENARIOS.split(), roads=site.roads, results=site.output, folder=site.folder, **form
    )

    def result(name):
        assert not outcomes[name]["fault"], outcomes[name]["fault"]
        return outcomes[name]["result"]

    result.folder, result.server = site.folder, server.url
    return result


@pytest.mark.xdist_group("dock")
def test_an_input_is_refused_as_the_output(seen):
    assert "holds an input" in seen("an_input_as_the_output")


@pytest.mark.xdist_group("dock")
def test_a_plan_shows_the_coverage(seen):
    assert "Imagery covers 1.90 km (95%)" in seen("plan")["outcome"]
    assert "Imagery at every station" in seen("plan")["style"]


@pytest.mark.xdist_group("dock")
def test_a_click_and_an_arrow_key_show_frames(seen):
    (place, risk), (next_place, width, findings) = seen("click_and_step").values()
    assert place.endswith("0+125") and "High risk, score 90" in risk
    assert next_place.endswith("0+175") and width == 67
    assert "Road markings: High. In view." in findings and "Advice 3." in findings


@pytest.mark.xdist_group("dock")
def test_reviews_reach_the_map(seen):
    assert seen("review_two_frames")["shown"] == ["Medium", "Low", "High"]
    notes = [review["note"] for review in read_layer(seen.folder / "review_two_frames.gpkg", "reviews")]
    assert notes == ["--only puddles"] * 2


@pytest.mark.xdist_group("dock")
def test_the_chart_moves_to_a_frame_and_colours_the_map(seen):
    chart = seen("chart_and_hazard_map")
    assert chart["place"].endswith("1+525")
    assert "h_drainage = 'Low'" in chart["hazard_style"] and "risk = 'High'" in chart["risk_style"]
    assert (chart["in_another_file"], chart["back_again"]) == (0, "Drainage")


@pytest.mark.xdist_group("dock")
def test_the_export_tab_writes_a_shapefile_and_a_report(seen):
    assert seen("export_and_report") == {
        "exported": "Wrote 2 row(s) to top.shp.",
        "layouts": ["Road safety screening"],
        "layers_offered_as_roads": 0,
    }
    assert len(read_layer(seen.folder / "top.shp", 0)) == 2 and (seen.folder / "report.pdf").exists()


@pytest.mark.xdist_group("dock")
def test_the_dock_follows_a_ranking_made_through_processing(seen):
    count = len(read_layer(seen.folder / "rank_through_processing.gpkg", "stretches"))
    assert f" {count} " in seen("rank_through_processing")


@pytest.mark.xdist_group("dock")
def test_a_reloaded_plugin_has_one_dock_with_its_file_and_its_form(seen):
    assert seen("reload_the_plugin") == [1, str(seen.folder / "reload_the_plugin.gpkg"), seen.server]


@pytest.mark.xdist_group("dock")
def test_the_simulated_district_has_its_first_ten_sites_labelled_and_says_what_it_is(seen):
    district = seen("district")
    assert district["labels"] == list(range(1, 11))
    assert all(words in district["legend"] for words in ("Priority is relative", "means safe", "SIMULATED"))
    assert "Nobody has reviewed" in district["sureness"]


@pytest.mark.xdist_group("dock")
def test_the_ranked_list_zooms_filters_and_exports_what_it_shows(seen):
    district = seen("district")
    assert district["listed"] == sorted(district["listed"]) and set(district["listed"]) == {1, 2}
    assert district["zoomed"] == [True, True] and "site of rank 2" in district["inspector"]
    exported = read_layer(seen.folder / "listed.shp", 0)
    assert [site["site_id"] for site in exported] == district["filtered"]
    assert all("Mango" in site["site_name"] and site["h_embank"] != "Not seen" for site in exported)


@pytest.mark.xdist_group("dock")
def test_one_key_gives_a_verdict_and_the_random_sample_is_blind(seen):
    outcome = seen("review_by_keyboard")
    saved = [
        (review["frame_id"], review["risk"])
        for review in read_layer(seen.folder / "review_by_keyboard.gpkg", "reviews")
    ]
    assert saved == [
        (frame[0], risk) for frame, risk in zip(outcome["seen"][:3], ("Medium", "High", "Low"), strict=True)
    ]
    assert {(why == "random", answer == "") for _, why, answer in outcome["seen"]} == {(True, True), (False, False)}
    assert outcome["progress"].startswith("3 saved, 0 being") and not outcome["wheel_changed_it"]


@pytest.mark.xdist_group("dock")
def test_the_works_tab_attaches_lists_compares_and_summarises(seen):
    outcome, is_a_field = seen("district")["works"]
    assert "have no rate" in outcome and is_a_field and seen("district")["styled"] == [True, True]


@pytest.mark.xdist_group("dock")
def test_the_dock_learns_from_reviews_rates_again_and_goes_back(seen):
    learned = seen("learn_from_reviews")
    assert "for the model alone" in learned["try_it"][0] and "rated again" in learned["apply"][0]
    assert learned["try_it"][1] == learned["undo"][1] == learned["before"] != learned["apply"][1]
    assert learned["can_undo"] == [False, False, True, False]


@pytest.mark.xdist_group("dock")
def test_the_dock_works_on_the_audit_that_the_map_shows(seen):
    assert seen("two_audits") == {
        "after_a_task_on_the_first": ["EG-ARSA: second.gpkg", ["second"], ""],
        "back": ["EG-ARSA: two_audits.gpkg", ["two_audits"]],
        "clicked": "second.gpkg",
        "after_a_move": [None, True],
    }
    assert seen("budget_from_processing") == 50_000


@pytest.mark.xdist_group("dock")
def test_a_ranking_keeps_its_weight_and_waits_for_unsaved_edits(seen):
    outcome = seen("rank_while_editing")
    assert outcome["weights"] == ["schools", "schools", None]
    assert ["Save or discard your edits to the layer Stretches" in text for text in outcome["refusals"]] == [True] * 2


@pytest.mark.xdist_group("dock")
def test_an_edit_that_a_ranking_overtakes_is_not_saved_onto_another_site(seen):
    assert seen("edit_during_a_ranking") == [False, []]


@pytest.mark.xdist_group("dock")
def test_each_road_layer_keeps_its_fields_and_its_selection_through_a_restart(seen):
    first, second = ["b", "ref", "km", True], ["c", None, None, False]
    *shown, after_a_removal, district, is_selected, chosen = seen("roads_are_remembered")
    assert shown == [first, second, first, first, "No road is selected.", "http://localhost/v1"]
    assert after_a_removal == [*second, 3] and district == "south"
    assert is_selected and chosen == "c"


@pytest.mark.xdist_group("dock")
def test_no_review_is_dropped_or_overwritten_while_another_is_saved(seen):
    said, *form = seen("review_while_saving")
    assert said.startswith("Saved") and said.endswith("0+225.") and form == ["Medium", "Newly widened", "Low"]
    saved = [review["risk"] for review in read_layer(seen.folder / "review_while_saving.gpkg", "reviews")]
    assert saved == ["Medium", "Low", "High"]


@pytest.mark.xdist_group("dock")
def test_a_sites_verdict_is_counted_undone_and_tried_again(seen):
    outcome = seen("site_verdicts_by_keyboard")
    assert outcome["dismissed"].startswith("1 saved, 0 being") and not outcome["listed_as_open"]
    assert outcome["undone"][0].startswith("0 saved, 0 being") and outcome["undone"][1] == []
    assert outcome["failed"].startswith("0 saved, 1 being") and "absent.gpkg" in outcome["failed"]
    assert outcome["tried_again"][0].strip() == "2 saved, 0 being saved." and outcome["tried_again"][1] == ["confirmed"]


@pytest.mark.xdist_group("dock")
def test_a_verdict_on_a_site_that_has_moved_since_it_was_shown_is_never_saved(seen):
    outcome = seen("verdicts_on_moved_sites")
    assert "has changed, and is now" in outcome["tab"] and outcome["verdicts"] == []
    assert outcome["window"].startswith("0 saved, 0 being saved. Not saved, because the site's ends have changed")
    assert f"{outcome['name']} (Dismissed)" in outcome["window"]


@pytest.mark.xdist_group("dock")
def test_a_mac_is_not_offered_the_model(seen):
    assert seen("choices_on_a_mac") is False


def test_the_dock_stops_at_the_most_frames(new_qgis, site, form):
    site.rate(*[0.9] * 20)
    assert in_desktop(new_qgis, "audit_a_few_frames", **form) == [5, "Continue"]


def test_killing_qgis_loses_no_verdict_that_was_shown_as_saved(new_qgis, site):
    write_roads(site.roads, [(0, 0), (2000, 0)])
    site.rate(*CHANCES)
    site.audit()
    with pytest.raises(AssertionError):
        in_desktop(new_qgis, "review_many", results=site.output, count=35, pause_ms=250, then_kill=True)
    assert len(site.rows("reviews")) >= int(site.output.with_suffix(".saved").read_text()) > 0


def test_a_run_fills_the_map_and_can_be_cancelled_and_continued(new_qgis, site, form):
    write_roads(site.roads, [(0, 0), (2000, 0)])
    site.rate(*CHANCES)
    answer = site.server.auditor
    site.server.auditor = lambda image: time.sleep(2.5) or answer(image)
    assert in_desktop(new_qgis, "run_cancel_and_continue", **form) == {
        "running": [True, False],
        "cancelled": ["Continue", True, []],
        "finished": ["Run", "Finished: 38 frames", "High"],
    }
    assert site.column("runs", "outcome") == ["cancelled", "finished"] and len(site.server.images) == 38


def test_no_engine_outlives_the_plugin_or_qgis(new_qgis, site, form):
    site.rate(*[0.9] * 20)
    answer = site.server.auditor
    site.server.auditor = lambda image: time.sleep(30) or answer(image)
    (engine,) = in_desktop(new_qgis, "leave_during_a_run", **form)
    assert not psutil.pid_exists(int(engine)) and site.column("runs", "outcome") == ["cancelled"] * 2


def test_street_view_shows_its_terms_once_and_keeps_its_key_secret(new_qgis, site, google, form, monkeypatch):
    monkeypatch.delenv("EGARSA_STREETVIEW_KEY")
    google.panoramas = {"A&b": place(25)}
    url = in_desktop(new_qgis, "street_view", key=google.KEY, **form)
    assert url.endswith("map_action=pano&pano=A%26b&heading=90") and len(google.billed) == 1
    assert not [path for path in new_qgis.folder.rglob("*") if path.is_file() and b"AIza-secret" in path.read_bytes()]


def test_every_label_is_translatable(new_qgis):
    assert [text[:21] for text in in_desktop(new_qgis, "untranslated")] == ["It was made for rural"]


def test_the_sample_says_what_its_model_is_for(new_qgis):
    assert "must not be used to rate real roads" in in_desktop(new_qgis, "sample")
