"""Context layers, curves and the check against crashes."""

import math

import numpy as np
import pytest
import shapely
from scipy.stats import binomtest

from egarsa import pipeline
from egarsa.errors import InputError
from egarsa.pipeline import Selection
from egarsa.planning.crashes import check_crashes
from tests.support.samples import place, write_roads
from tests.support.site import egarsa
from tests.support.surveys import with_sections_and_rates, write_layer


@pytest.fixture
def audited(site):
    return with_sections_and_rates(site)


def test_verdicts_do_not_change_the_check_against_crashes(audited):
    places = shapely.points([(450, 3)] * 10 + [(1850, 3)] * 15)
    pipeline.context(audited.output, write_layer(audited.folder / "c.gpkg", places), "crashes_2025")
    pipeline.context(audited.output, write_layer(audited.folder / "t.gpkg", places[:1], aadt=[-1]), "aadt")
    before = pipeline.summary(audited.output).crash_check
    pipeline.review_site(audited.output, "R1:1:1800", "confirmed")
    pipeline.review_site(audited.output, "R1:1:400", "treated")
    after = pipeline.summary(audited.output)
    assert after.crash_check == before and "25 crashes (crashes_2025)" in str(after)
    assert before.captures[1].crashes.value == 0.4 and before.captures[1].traffic_alone is None


def test_crashes_on_one_short_road_still_get_an_interval():
    crashes, priorities = np.array([2.0, 23]), np.array([1, 4])
    share = check_crashes(np.zeros(2, int), np.full(2, 100.0), priorities, crashes, None).captures[0].crashes
    assert (share.low, share.high) == pytest.approx(binomtest(2, 25).proportion_ci(0.9, "wilson"), abs=1e-3)


def test_each_point_counts_once_and_context_survives_a_rerun(audited):
    crashes = write_layer(
        audited.folder / "crashes.gpkg", shapely.points([(400, 5), (350, -20), (1350, 49), (700, 80)])
    )
    assert pipeline.context(audited.output, crashes, "crashes").counted == 3
    audited.audit(road_field="code")
    assert sum(audited.column("segments", "crashes")) == 3 and audited.column("stretches", "crashes") == [2, 1]
    chosen = pipeline.export(audited.output, audited.folder / "x.csv", Selection("stretches", where=("crashes>1",)))
    assert [row["rank"] for row in chosen.rows] == [1] and "too few" in str(pipeline.summary(audited.output))
    with pytest.raises(InputError, match="already has a field"):
        pipeline.context(audited.output, crashes, "Risk")


def test_numbers_on_points_are_added_up_or_hold_along_the_road_and_are_never_guessed(audited):
    places, numbers = shapely.points([(350, 5), (360, -20), (550, 0), (1350, 9), (700, 80)]), [10, 5, 3, 4, 7]
    spots = write_layer(audited.folder / "spots.shp", places, crashes=numbers, aadt=numbers, pupils=numbers)
    attached = pipeline.context(audited.output, spots, "crashes")
    assert (attached.segments, attached.counted, attached.uncounted) == (3, 22, 7)
    audited.audit(road_field="code")
    assert sum(audited.column("segments", "crashes")) == 22 and audited.column("stretches", "crashes") == [18, 4]
    assert pipeline.summary(audited.output).crash_check.crashes == 22
    assert pipeline.context(audited.output, spots, "aadt").segments == 20
    with pytest.raises(InputError, match="give --points"):
        pipeline.context(audited.output, spots, "pupils")
    assert "add up to 22" in egarsa("context", audited.output, spots, "--as", "pupils", "--points", "add").stdout
    assert pipeline.context(audited.output, spots, "pupils", points="along").segments == 20


def test_counts_that_a_layer_holds_as_text_are_added_up(audited):
    places = shapely.points([(350, 5), (550, 0), (1350, 9)])
    layer = write_layer(audited.folder / "a.shp", places, killed=["2", "unknown", " 3"], injured=["1", "several", "2"])
    attached = pipeline.context(audited.output, layer, "killed")
    assert (attached.segments, attached.counted) == (2, 5)
    with pytest.raises(InputError, match="'several', which cannot be added up"):
        pipeline.context(audited.output, layer, "injured")
    pipeline.context(audited.output, write_layer(audited.folder / "b.shp", places, ward=["007"] * 3), "ward")
    assert set(audited.column("segments", "ward")) == {"007"}
    (audited.folder / "c.csv").write_text("longitude,latitude,zone\n{},{},007\n".format(*place(350, 5)))
    pipeline.context(audited.output, audited.folder / "c.csv", "zone")
    assert set(audited.column("segments", "zone")) == {"007"}
    layer = write_layer(audited.folder / "d.shp", places, flow=["0900", "n/a", "12,000"])
    with pytest.raises(InputError, match="give --points"):
        pipeline.context(audited.output, layer, "flow")
    pipeline.context(audited.output, layer, "flow", points="along")
    assert set(audited.column("segments", "flow")) == {900, 12_000}


def test_a_condition_orders_levels_chainages_and_numbers_in_text_by_their_meaning(site):
    def exported(condition, field):
        selection = pipeline.Selection("segments", min_risk=None, where=(condition,))
        return [
            row[field] for row in pipeline.export(site.output, site.folder / "a.csv", selection, overwrite=True).rows
        ]

    roads = [
        {"code": "R1", "aadt": aadt, "start": 9900 + 100 * n} for n, aadt in enumerate(("900", "12000", "unknown"))
    ]
    write_roads(site.roads, *([(east, 0), (east + 100, 0)] for east in (0, 100, 200)), properties=roads)
    site.rate(0.9, 0.9, 0.2, 0.2, 0.9, 0.9)
    site.audit(road_field="code", start_field="start")
    assert exported("aadt>5000", "aadt") == ["12000"] and exported("risk>=Medium", "risk") == ["High"] * 2
    assert exported("chainage>=10+000", "from_m") == [10_000, 10_100]
    with pytest.raises(InputError, match="'Med' is not one"):
        exported("risk>=Med", "risk")
    assert exported("captured<2022", "from_m") == [9900, 10_100]


def test_polygons_and_lines_give_their_values(audited):
    areas = [shapely.box(-50, -50, 1000, 50), shapely.box(1000, -50, 2100, 50)]
    pipeline.context(
        audited.output, write_layer(audited.folder / "a.gpkg", areas, district=["West", "East"]), "district"
    )
    lines = [shapely.LineString([(0, 4), (500, 4)]), shapely.LineString([(1350, -90), (1350, 90)])]
    pipeline.context(audited.output, write_layer(audited.folder / "b.gpkg", lines, aadt=[900, 5]), "aadt")
    assert audited.column("segments", "district") == ["West"] * 10 + ["East"] * 10
    assert audited.column("segments", "aadt") == [900] * 5 + [None] * 15


@pytest.mark.parametrize("radius", [30, 120, 400])
def test_a_curve_has_its_radius_and_a_hand_drawn_straight_has_none(site, radius):
    angles = np.linspace(0, math.pi / 2, 30)
    curve = [
        (-500, 0),
        *zip(radius * np.sin(angles), radius * (1 - np.cos(angles)), strict=True),
        (radius, radius + 500),
    ]
    shaky = [(x, 3000 + np.random.default_rng(x).uniform(-2, 2)) for x in range(0, 2000, 15)]
    write_roads(site.roads, curve, shaky)
    pipeline.plan(site.roads, site.output, [])
    radii = {
        road: [s["radius_m"] for s in site.rows("segments") if s["road"] == road and s["radius_m"]]
        for road in site.column("roads", "road")
    }
    assert min(radii["feature 0"]) == pytest.approx(radius, rel=0.1) and radii["feature 1"] == []


def test_crash_shares_stand_beside_chance_and_traffic():
    # Of 100 equal roads, the first 5 have priority 1 and 4 crashes each. The 80 others with a crash are the last.
    priorities, crashes = np.repeat([1, 2, 4], [5, 10, 85]), np.repeat([4.0, 0, 1], [5, 15, 80])
    check = check_crashes(np.arange(100), np.full(100, 100.0), priorities, crashes, traffic=np.arange(100.0))
    first, second = check.captures
    assert (first.crashes.value, first.chance, first.traffic_alone.value) == pytest.approx((0.2, 0.05, 0.05))
    assert (second.crashes.value, second.chance, second.traffic_alone.value) == pytest.approx((0.2, 0.15, 0.15))
    assert first.crashes.low < 0.1 and first.crashes.high > 0.3 and not check.too_few
