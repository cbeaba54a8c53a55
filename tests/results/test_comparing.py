"""Before and after."""

import pytest

from district.before_after import change_trial
from district.results_file import simulate
from egarsa import pipeline
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.results.opening import writing
from egarsa.results.store.schema import RunRow, SegmentRow, Settings
from tests.support.samples import write_roads
from tests.support.site import Site, egarsa, read_layer
from tests.support.surveys import CHANCES, EAST, WEST, drive, with_two_sites


@pytest.fixture
def audited(site):
    return with_two_sites(site)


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
