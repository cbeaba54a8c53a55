"""Works, context and summaries, against cases that are worked out in the comments."""

import json
import math
import shutil
from itertools import pairwise

import geopandas
import numpy as np
import openpyxl
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from selenium.webdriver.support.wait import WebDriverWait

from egarsa import pipeline
from egarsa.errors import InputError
from egarsa.pipeline import Selection
from egarsa.planning.crashes import check_crashes
from egarsa.planning.cutting import cut_at_features
from egarsa.planning.estimate import Segments
from egarsa.planning.treatments import JUNCTION, Rate, Unit, list_works
from tests.support.samples import audit_json, place, write_roads
from tests.support.site import Site, egarsa, read_layer

RATES = """Hazard;Treatment;Unit;Rate
DRAINAGE;Drains;km;"12,000"
intersection;Junction;Site;500
embankment_safety;Barrier;km;
"""


@pytest.fixture
def audited(site):
    """The first site is 300 to 600 m, and the second 1,300 to 1,500 m. The two sections meet at 430 m."""
    sections = [{"code": "R1", "section": "A"}, {"code": "R1", "section": "B"}]
    write_roads(site.roads, [(0, 0), (430, 0)], [(430, 0), (2000, 0)], properties=sections)
    both, drain = (0.95, ["drainage", "intersection"]), (0.95, ["drainage"])
    second = (0.85, ["drainage"]), (0.85, ["embankment_safety"])
    site.rate(
        *[0.3] * 6, drain, both, both, drain, 0.95, 0.95, *[0.3] * 12, None, None, *second, 0.85, 0.85, *[0.3] * 10
    )
    site.audit(road_field="code")
    (site.folder / "rates.csv").write_text(RATES, "utf-8")
    return site


def write_layer(path, shapes, **fields):
    shapes = [
        shapely.transform(shape, lambda points: np.array([place(*point) for point in points])) for shape in shapes
    ]
    geopandas.GeoDataFrame(fields, geometry=shapes, crs=4326).to_crs(32646).to_file(path)
    return path


def test_quantities_follow_the_length_with_the_hazard_and_a_junction_counts_once(audited):
    listed = pipeline.works(audited.output, audited.folder / "works.csv", audited.folder / "rates.csv")
    assert [(row["rank"], row["treatment"], row["quantity"], row["cost"]) for row in listed.table.rows] == [
        (1, "Drains", 0.2, 2400),
        (1, "Junction", 1, 500),
        (2, "Drains", 0.1, 1200),
        (2, "Barrier", 0.1, None),
    ]
    assert listed.missing_rates == ["Barrier"] and listed.table.rows[-1]["site_cost"] is None


@pytest.mark.parametrize(
    ("budget", "funded"), [(2899, ["first missed", "no"]), (2900, ["yes", "first missed"]), (9000, ["yes", "unknown"])]
)
def test_a_budget_funds_sites_in_order_and_a_missing_rate_is_never_free(audited, budget, funded):
    pipeline.works(audited.output, rates=audited.folder / "rates.csv")
    audited.audit(road_field="code")
    assert [row["funded"] for row in pipeline.works(audited.output, budget=budget).table.rows[::2]] == funded


@pytest.mark.parametrize(
    ("other", "camera", "heading"),
    [
        ([(150, -150), (150, 150)], (150, 25), 0),
        ([(300, 12), (0, 12)], (175, 12), 270),
        ([(210, -230), (210, 200)], (210, -55), 0),
    ],
)
def test_a_junction_of_two_roads_is_paid_for_once_and_not_again_when_it_is_treated(site, other, camera, heading):
    write_roads(site.roads, [(0, 0), (300, 0)], other)
    site.server.auditor = lambda image: (audit_json("High", ["intersection", "road_markings"]), None)
    site.photo(125, heading=90)
    site.photo(*camera, heading=heading)
    site.audit()
    (site.folder / "rates.csv").write_text(RATES + "road_markings;Paint;km;1\nspeed_management;Junction;site;500\n")

    def junctions():
        rows = pipeline.works(site.output, rates=site.folder / "rates.csv").table.rows
        return [row["site_id"] for row in rows if row["treatment"] == "Junction"]

    assert len(site.rows("stretches")) == 2
    (site_id,) = junctions()
    (other_id,) = set(site.column("stretches", "site_id")) - {site_id}
    pipeline.review_site(site.output, other_id, "treated")
    assert not junctions() and "1 work(s) at places that an open site shares" in str(pipeline.works(site.output))


def test_junctions_that_are_only_near_each_other_are_each_paid_for(site):
    write_roads(site.roads, [(0, 0), (400, 0)], [(240, 0), (240, 200)])
    site.server.auditor = lambda image: (audit_json("High", ["intersection"]), None)
    site.photo(110, heading=90)
    site.photo(240, 40, heading=180)
    site.audit()
    (site.folder / "rates.csv").write_text(RATES)
    assert pipeline.works(site.output, rates=site.folder / "rates.csv").priced_total == 1000


@given(st.permutations(range(4)), st.sampled_from([2, 3]))
def test_each_side_road_is_one_junction_in_any_order_of_rank(ranks, main_segments):
    """The main road has the first segments. One side road meets its first, and two meet each other at its last."""
    route, first = np.array([0] * main_segments + [1, 2, 3]), main_segments
    from_m = np.append(100.0 * np.arange(first), [0, 0, 0])
    pairs = [(0, first), (first - 1, first + 1), (first - 1, first + 2), (first + 1, first + 2)]
    meeting = {i: [a + b - i for a, b in pairs if i in (a, b)] for i in range(len(route))}
    segments, severities = Segments(route, from_m, from_m + 100, np.ones(len(route))), np.ones((len(route), 12), int)
    rates = [Rate(JUNCTION, "Junction", Unit.SITE, 1)]
    assert sum(work.quantity for work in list_works(segments, severities, np.array(ranks)[route], rates, meeting)) == 2


def test_rates_in_millions_keep_their_decimals_and_what_is_not_costed_is_named(audited):
    (audited.folder / "rates.csv").write_text("hazard,treatment,unit,rate\ndrainage,Drains,km,0.04\n")
    pipeline.review_site(audited.output, "R1:1:1200", "confirmed")
    listed = pipeline.works(audited.output, rates=audited.folder / "rates.csv", budget=0.01)
    assert [row["cost"] for row in listed.table.rows] == [0.008, 0.004]
    assert "The budget of 0.01 funds 1 site(s), for 0.008." in str(listed)
    assert "1 of all 2 site(s) with works end at road that is not assessed" in str(listed)
    assert "1 confirmed site(s)" in listed.table.about["Not costed"]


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


def test_a_hazard_with_no_row_in_the_rates_is_named(audited):
    short = audited.folder / "short.csv"
    short.write_text(RATES.partition("embankment")[0])
    listed = pipeline.works(audited.output, rates=short, budget=9000)
    assert listed.left_out == ["road_markings", "embankment_safety"] and "; Embankment safety." in str(listed)
    assert "Embankment safety" in listed.table.about["Left out"]
    pipeline.review_site(audited.output, audited.column("stretches", "site_id")[1], "treated")
    assert pipeline.works(audited.output).left_out == ["road_markings"]


def test_the_shipped_sheet_has_no_prices(audited):
    assert egarsa("rates", "-o", audited.folder / "blank.csv").returncode == 0
    rows = pipeline.works(audited.output, rates=audited.folder / "blank.csv").table.rows
    assert len(rows) > 4 and {row["cost"] for row in rows} == {None}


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


def test_a_summary_cuts_segments_at_the_sections(audited):
    first, second = pipeline.summarise(audited.output, by="section").rows
    assert (first["length_m"], first["high_m"], first["low_m"]) == pytest.approx((430, 130, 300), abs=0.01)
    assert (second["length_m"], second["high_m"], second["unknown_m"]) == pytest.approx((1570, 370, 100), abs=0.01)
    assert (first["sites"], second["sites"]) == (0, 2)


@pytest.mark.parametrize(("north", "lengths"), [(0, (2500, 600, 0)), (2, (2500, 600, 0)), (12, (3500, 700, 100))])
def test_a_summary_adds_several_audits_up_and_counts_shared_road_once(audited, north, lengths):
    """The next district's road runs from 1,000 to 2,500 m, on the same line or on another carriageway.

    It has 100 m of High where the first audit has no photo, and 100 m where that one has High too.
    """
    (audited.folder / "next").mkdir()
    other = Site(audited.folder / "next", audited.server)
    write_roads(other.roads, [(1000, north), (2500, north)])
    other.rate(*[None] * 20, *[0.3] * 4, *[0.9] * 4, *[0.3] * 22)
    other.audit()
    areas = write_layer(audited.folder / "a.gpkg", [shapely.box(-9, -50, 2600, 50)])
    (row,) = pipeline.summarise([audited.output, other.output], onto=areas).rows
    assert (row["length_m"], row["high_m"], row["unknown_m"]) == pytest.approx(lengths, abs=0.1)


@pytest.mark.parametrize(("start", "segment_m"), [(1033, 100), (1270, 500), (470, 250)])
def test_shared_road_ends_within_segments_and_the_metres_still_add_up(audited, start, segment_m):
    other = audited.folder / "next.gpkg"
    roads = write_roads(audited.folder / "next.geojson", [(2600, 0), (start, 0)], [(700, 0), (900, 150)])
    pipeline.plan(roads, other, [], sampling=pipeline.RoadOptions(segment_m=segment_m))
    areas = write_layer(audited.folder / "a.gpkg", [shapely.box(-9, -9, 2020, 200), shapely.box(2020, -9, 2700, 200)])
    for files in (
        [audited.output, other],
        [other, audited.output],
        [other, shutil.copy(other, f"{other}2"), audited.output],
    ):
        rows = pipeline.summarise(files, onto=areas).rows
        assert [row["length_m"] for row in rows] == pytest.approx([2020 + 250, 580], abs=0.1)
        assert rows[0]["high_m"] == pytest.approx(500, abs=0.1)


def test_a_second_survey_adds_no_road_to_a_summary_and_fields_of_any_name_are_kept(audited):
    copy = shutil.copy(audited.output, audited.folder / "again.gpkg")
    areas = write_layer(audited.folder / "a.gpkg", [shapely.box(-9, -50, 2100, 50)], est=[1], src_est=[2])
    (one,), (both,) = (pipeline.summarise(files, onto=areas).rows for files in ([copy], [audited.output, copy]))
    assert both == one and "2.00 km of again.gpkg are also" in egarsa("summary", audited.output, copy).stderr
    assert (one["length_m"], one["src_src_est"], one["src_est"]) == pytest.approx((2000, 1, 2), abs=0.1)


def test_a_summary_onto_districts_accounts_for_every_metre(audited):
    areas = write_layer(
        audited.folder / "a.shp", [shapely.box(-9, -50, 555, 50), shapely.box(555, -50, 1800, 50)], name=["W", "E"]
    )
    done = egarsa("summary", audited.output, "--onto", areas, "-o", audited.folder / "by district.gpkg")
    assert done.returncode == 0, done.stderr
    rows = read_layer(audited.folder / "by district.gpkg", "summary")
    assert [row["name"] for row in rows] == ["W", "E", None]
    assert [row["length_m"] for row in rows] == pytest.approx([555, 1245, 200], abs=0.1)
    assert [row["high_m"] for row in rows] == pytest.approx([255, 245, 0], abs=0.1)


def test_a_section_that_only_crosses_the_road_gets_none_of_it(audited):
    crossing, branch, main = [(550, -90), (550, 90)], [(300, -20), (500, 60)], [(0, 6), (1800, 6)]
    lines = write_layer(audited.folder / "a.gpkg", list(map(shapely.LineString, (crossing, branch, main, main))))
    rows = pipeline.summarise(audited.output, audited.folder / "a.csv", onto=lines).rows
    assert [row["length_m"] for row in rows] == pytest.approx([0, 0, 1800, 0, 200], abs=0.1)
    assert rows[3]["other_m"] == 0 and "1,800 m of its audited road count in an earlier" in rows[3]["note"]
    assert (audited.folder / "a.csv").read_text("utf-8-sig").splitlines()[-1].endswith(",")


def test_a_town_within_a_district_says_where_its_road_counts(audited):
    areas = write_layer(audited.folder / "a.gpkg", [shapely.box(-9, -50, 2100, 50), shapely.box(250, -9, 700, 9)])
    district, town = pipeline.summarise(audited.output, onto=areas, feedback=audited.feedback).rows
    assert (district["length_m"], town["length_m"]) == pytest.approx((2000, 0), abs=0.1)
    assert not district["note"] and "450 m" in town["note"] and "1 feature(s) share" in audited.feedback.messages[-1]


@settings(max_examples=30)
@given(st.lists(st.floats(1, 999), min_size=1, max_size=8, unique=True), st.booleans())
def test_pieces_add_up_to_their_features(borders, as_areas):
    ends = sorted({0, 1000, *(round(border) for border in borders)})
    segments = np.array([shapely.LineString([(x, 0), (x + 100, 0)]) for x in range(0, 1000, 100)])
    shapes = [shapely.box(a, -9, b, 9) if as_areas else shapely.LineString([(a, 3), (b, 3)]) for a, b in pairwise(ends)]
    cut, yielded_m = cut_at_features(segments, np.array(shapes), 25)
    assert np.bincount(cut.groups, 100 * np.diff(cut.spans)[:, 0]) == pytest.approx(np.diff(ends), abs=1e-3)
    assert not yielded_m.any()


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


def test_the_workbook_is_for_reading_and_its_text_stays_text(site):
    write_roads(site.roads, [(0, 0), (300, 0)], properties=[{"name": '=HYPERLINK("x")'}])
    site.rate(0.9, 0.9, 0.8)
    site.audit()
    pipeline.export(site.output, site.folder / "sites.xlsx", Selection("stretches"))
    sheet = openpyxl.load_workbook(site.folder / "sites.xlsx")["List"]
    cells = {head.value: cell for head, cell in zip(sheet[1], sheet[2], strict=True)}
    assert cells["Name"].data_type == "s" and isinstance(cells["Estimate (0 to 100)"].value, int)
    assert cells["Map"].hyperlink.target.startswith("https://www.openstreetmap.org/?mlat=") and sheet.auto_filter.ref


def test_the_figures_come_as_json(audited):
    rows = json.loads(egarsa("summary", audited.output, "--by", "road", "--json").stdout)
    assert [(row["road"], round(row["length_m"])) for row in rows] == [("R1", 2000)]


def test_the_map_page_works_offline_on_a_phone_and_its_text_stays_text(site, browser):
    name = "</script><img src=x onerror=\"document.title='run'\">"
    write_roads(site.roads, [(0, 0), (900, 0)], properties=[{"name": name}])
    site.rate(0.9, 0.9, *[0.2] * 8, (0.8, ["drainage"]), 0.8)
    site.audit()
    pipeline.export(site.output, site.folder / "map.html")
    browser.set_network_conditions(offline=True, latency=0, throughput=0)
    browser.set_window_size(390, 800)
    browser.get((site.folder / "map.html").as_uri())
    assert [name in item.text for item in browser.find_elements("css selector", "#list summary")] == [True, True]
    browser.find_element("css selector", "input").send_keys("drainage")
    (found,) = browser.find_elements("css selector", "#list summary")
    found.click()
    WebDriverWait(browser, 10).until(
        lambda _: browser.find_element("css selector", "#list img").get_property("naturalWidth")
    )
    assert browser.title == "Road safety screening" and not browser.get_log("browser")


def test_a_map_page_finds_bangla_however_it_is_typed_and_colours_frames(site, browser):
    write_roads(site.roads, [(0, 0), (300, 0)], properties=[{"name": "\u09b8\u09dc\u0995", "cost": 1234567.4}])
    site.rate(0.9, 0.9)
    site.audit()
    pipeline.export(site.output, site.folder / "sites.html")
    browser.get((site.folder / "sites.html").as_uri())
    browser.find_element("css selector", "input").send_keys("\u09b8\u09a1\u09bc\u0995")
    (found,) = browser.find_elements("css selector", "#list summary")
    colour = found.find_element("css selector", "i").get_attribute("style")
    assert "1,234,567" in (site.folder / "sites.html").read_text("utf-8")
    pipeline.export(site.output, site.folder / "frames.html", pipeline.Selection("frames"))
    browser.get((site.folder / "frames.html").as_uri())
    assert [own.get_attribute("style") for own in browser.find_elements("css selector", "#list i")] == [colour] * 2
