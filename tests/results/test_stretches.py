"""Sites in a real results file: their ids, names and hazards, and the order in which a run finds them."""

import json
import shutil
from statistics import fmean

import numpy as np
import pytest

from district.results_file import simulate
from egarsa import pipeline
from egarsa.errors import InputError
from egarsa.pipeline import Selection
from tests.support.samples import GEOD, place, write_roads
from tests.support.site import egarsa, read_layer

LAYERS = ("frames", "segments", "stretches", "spots", "roads")


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    path = tmp_path_factory.mktemp("district") / "audit.gpkg"
    return path, simulate(path, seed=3, km=60)


@pytest.fixture
def district(simulated, tmp_path):
    return shutil.copy(simulated[0], tmp_path / "district.gpkg")


def by_segment(*chances):
    return [chance for chance in chances for _ in range(2)]


@pytest.fixture
def two_sites(site):
    write_roads(
        site.roads, [(0, 0), (2000, 0)], properties=[{"Road_Name": "Ferry Road", "status": "paved", "aadt": 70}]
    )
    site.rate(*by_segment(*[0.3] * 3, 0.95, (0.95, ["drainage"]), 0.95, *[0.3] * 6, None, 0.85, 0.85, *[0.3] * 5))
    site.audit()
    return site


def test_a_name_that_runs_right_to_left_does_not_turn_its_chainage(site):
    write_roads(site.roads, [(0, 0), (300, 0)], properties=[{"name": "طريق 40"}])
    site.rate(0.9, 0.9)
    site.audit()
    assert site.column("stretches", "site_name") == ["طريق 40, \N{LEFT-TO-RIGHT MARK}0+000"]


def test_a_site_has_its_place_name_attributes_and_figures(two_sites):
    first, second = two_sites.rows("stretches")
    assert [
        first[name] for name in ("site_name", "chainage", "n_frames", "status", "src_status", "aadt", "priority")
    ] == [*("Ferry Road, 0+300", "0+300 to 0+600", 6, "open", "paved", 70, 2)]
    assert first["hazards"].startswith("Drainage (High)") and GEOD.geometry_length(first["geometry"]) == pytest.approx(
        300
    )
    segments = two_sites.rows("segments")
    assert first["est"] == pytest.approx(fmean(segment["est"] for segment in segments[3:6]), abs=0.01)
    assert [segment["site_id"] for segment in segments[12:16]] == [None, second["site_id"], second["site_id"], None]
    assert [segments[12][name] for name in ("est", "est_low", "est_high", "priority")] == [None] * 4
    assert {segment["priority"] for segment in segments if segment["risk"] == "Low"} == {4}


def test_ids_stay_with_their_places_through_reviews_rankings_and_reruns(two_sites):
    def ids():
        return {round(row["geometry"].centroid.x, 2): row["site_id"] for row in reversed(two_sites.rows("stretches"))}

    before = ids()
    pipeline.review(two_sites.output, two_sites.column("frames", "frame_id")[6], "Low")
    assert ids() == before
    pipeline.rank(two_sites.output, window_m=100)
    assert set(before.values()) < set(two_sites.column("stretches", "site_id"))
    pipeline.rank(two_sites.output, window_m=500)
    assert ids() == before
    write_roads(two_sites.roads, [(-130, 3), (2000, 3)], properties=[{"code": "R-7"}])
    two_sites.audit(road_field="code", reverse=True, segment_m=50, overwrite=True)
    assert set(before.values()) <= set(two_sites.column("stretches", "site_id"))
    first = next(row for row in two_sites.rows("stretches") if row["site_id"] == before[round(place(450)[0], 2)])
    assert place(300)[0] < first["geometry"].centroid.x < place(600)[0]


def test_a_weight_must_be_numbers_and_is_dropped_with_its_field(two_sites):
    pipeline.rank(two_sites.output, weight_field="AADT")
    assert two_sites.column("stretches", "weight") == [70, 70]
    with pytest.raises(InputError, match="is 'Ferry Road'"):
        pipeline.rank(two_sites.output, weight_field="road_name")
    write_roads(two_sites.roads, [(0, 0), (2000, 0)])
    two_sites.audit()
    assert "no longer weighted" in " ".join(two_sites.feedback.messages)


def test_sites_list_what_is_uncommon_and_rare_severe_hazards_are_spots(district):
    sites, segments, spots = (read_layer(district, name) for name in ("stretches", "segments", "spots"))
    common = pipeline.summary(district).common_hazards
    assert set(common) == {"road_markings", "shoulder_condition", "roadside_severity", "vision_obstruction"}
    assert all("Embankment safety (High)" in site["hazards"] for site in sites if site["h_embank"] == "High")
    assert not any("Road markings (Medium)" in (site["hazards"] or "") for site in sites)
    banks = [spot for spot in spots if spot["category"] == "embankment_safety"]
    assert sum(spot["length_m"] for spot in banks) == pytest.approx(
        100 * [s["h_embank"] for s in segments].count("High")
    )
    assert 4 in {spot["priority"] for spot in banks}


def test_priority_1_is_the_planners_shapefile(district, tmp_path):
    assert egarsa("export", district, "--priority", 1, "-o", tmp_path / "first.shp").returncode == 0
    rows, assessed_km = read_layer(tmp_path / "first.shp", 0), pipeline.summary(district).assessed_km
    assert {row["priority"] for row in rows} == {1} and len(rows) / 10 == pytest.approx(0.05 * assessed_km, abs=0.11)
    assert "simulated" in rows[0]["model_note"] and "relative" in (tmp_path / "first_about.txt").read_text("utf-8")
    frames = pipeline.export(district, tmp_path / "frames.csv", Selection("frames", priority=1)).rows
    assert {frame["segment_id"] for frame in frames} == {row["segment_id"] for row in rows}


def test_the_summary_says_how_sure_once_a_random_sample_is_reviewed(district, simulated):
    assert "Nobody has reviewed" in egarsa("summary", district).stdout
    frames = read_layer(district, "frames")
    audited = [
        (f["frame_id"], f["model_risk"], int(level))
        for f, level in zip(frames, simulated[1].true_levels, strict=True)
        if f["risk"]
    ]
    sample = sorted(audited)[:40]
    for frame_id, _, level in sample:
        pipeline.review(district, frame_id, ("Low", "Medium", "High")[level])
    figures = json.loads(egarsa("summary", district, "--json").stdout)
    error = fmean((level == 2) - (said == "High") for _, said, level in sample)
    assert figures["high_km"] == pytest.approx(
        0.05 * len(audited) * (fmean(a[1] == "High" for a in audited) + error), abs=0.01
    )
    assert figures["agreed"] == sum(said == ("Low", "Medium", "High")[level] for _, said, level in sample)
    assert figures["sampled"] == 40 and "more random reviews would halve" in str(pipeline.summary(district))


def test_a_limited_run_finds_the_worst_road_and_the_whole_does_not_depend_on_the_order(site):
    write_roads(site.roads, [(0, 0), (8000, 0)])
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, 160)
    site.rate(*((0.88 if 100 <= index < 112 else 0.4) + noise[index] for index in range(160)))
    site.audit()
    whole, site.output = {name: site.rows(name) for name in LAYERS}, site.folder / "in steps.gpkg"
    site.server.images.clear()
    done = egarsa(*site.command(), "--max-frames", 60)
    assert done.returncode == 0 and len(site.server.images) == 60, done.stderr
    statuses = site.column("frames", "status")
    assert set(statuses[100:112]) == {"audited"} and all("audited" in statuses[i : i + 4] for i in range(0, 160, 4))
    assert all(s["priority"] is None for s in site.rows("segments") if not s["n_frames"])
    assert "not finished" in str(pipeline.summary(site.output))
    site.audit()
    for name, rows in whole.items():
        # A site keeps the id that it had in the first step.
        assert [row | {"site_id": 0} for row in site.rows(name)] == [row | {"site_id": 0} for row in rows]


def test_the_most_frames_caps_the_bill(site, google):
    write_roads(site.roads, [(0, 0), (2000, 0)])
    google.panoramas, google.pixels = {f"P{east}": place(east) for east in range(25, 2000, 50)}, 64
    model = pipeline.ModelOptions("student", server=site.server.url)
    summary = pipeline.audit(site.roads, site.output, "streetview", model, budget=15, max_frames=15)
    assert len(google.billed) == 15 and (summary.counts["audited"], summary.counts["pending"]) == (15, 25)
