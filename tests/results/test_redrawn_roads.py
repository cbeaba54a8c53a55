"""A verdict stays at its place when the roads change."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely

from egarsa import pipeline
from tests.support.samples import audit_json, place, write_roads
from tests.support.surveys import EAST, WEST, drive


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


def line(north, start=0, end=1000):
    return [(start, north), (end, north)]


def single(north=0):
    return {"A": line(north)}


def dual(north=0):
    return {"E one-way": line(north + 6), "W one-way": line(north - 6, 1000, 0)}


def lay(site, roads, run=pipeline.audit, imagery=None, **options):
    """Runs on these roads, and returns the ends of what is treated, in metres east and north."""
    properties = [{"ref": name.split()[0], "oneway": "one-way" in name} for name in roads]
    write_roads(site.roads, *roads.values(), properties=properties)
    model, sampling = pipeline.ModelOptions("student", server=site.server.url), pipeline.RoadOptions(road_field="ref")
    site.feedback.messages.clear()
    imagery = site.photos if imagery is None else imagery
    run(site.roads, site.output, imagery, model, sampling, overwrite=True, feedback=site.feedback, **options)
    return [ends(row) for row in site.rows("stretches") if row["status"] == "treated"]


def ends(row):
    zero, metre = np.array(place(0)), (np.array(place(1000, 1000)) - place(0)) / 1000
    return [tuple(own) for own in ((np.array(row["geometry"].coords)[[0, -1]] - zero) / metre).round().tolist()]


def treat(site, is_eastbound=True):
    row = next(row for row in site.rows("stretches") if (ends(row)[0] < ends(row)[1]) == is_eastbound)
    pipeline.review_site(site.output, row["site_id"], "treated")
    return ends(row)


def is_told(site):
    return any("split or left out" in message for message in site.feedback.messages)


def middle(metres):
    return 300 < metres < 700


@pytest.fixture
def both_ways(site):
    drive(site, "photos", 6, 90, middle), drive(site, "photos", -6, 270, middle)
    return site


RING = [(1000, 0), (1000, 400), (0, 400), (0, 0)]


@pytest.mark.parametrize(
    ("roads", "expected", "told"),
    [
        ({"A": line(0, 0, 520), "B": line(0, 520)}, [line(0, 400, 520)], True),
        ({"A": line(0, 0, 440)}, [line(0, 400, 440)], True),
        ({"A": line(0, 0, 400), "B": line(0, 400)}, [line(0, 400, 600)], False),
        ({"A": line(0, 0, 400)}, [], True),
        ({"B": line(9, 1000, 0)}, [line(9, 600, 400)], False),
        ({"Ring": [(430, 0), *RING, (430, 0)]}, [line(0, 430, 630)], True),
    ],
)
def test_a_verdict_keeps_the_part_of_its_road_that_is_left_and_returns_whole(site, roads, expected, told):
    drive(site, "photos", 0, 90, middle)
    lay(site, single())
    assert treat(site) == line(0, 400, 600)
    assert (lay(site, roads), is_told(site)) == (expected, told)
    assert (lay(site, single()), is_told(site)) == ([line(0, 400, 600)], False)


@pytest.mark.parametrize("between", [single(), {"A": line(0, 1000, 0)}])
def test_a_verdict_follows_its_frames_off_a_line_that_becomes_the_other_carriageway(site, between):
    drive(site, "photos", -8, 270, middle)
    lay(site, single())
    treat(site), lay(site, between), drive(site, "photos", 0, 90, middle)
    assert lay(site, dual(-6)) == [line(-12, 600, 400)]


def test_a_verdict_returns_to_its_carriageway_from_a_centre_line(both_ways):
    choice = pipeline.ImageryOptions(both_directions=True)
    lay(both_ways, dual(), choice=choice)
    treated = treat(both_ways, is_eastbound=False)
    assert lay(both_ways, single(), choice=choice) == [line(0, 400, 600)]
    assert lay(both_ways, dual(), choice=choice) == [treated]


def test_a_verdict_on_a_centre_line_says_that_it_keeps_one_carriageway(both_ways):
    choice = pipeline.ImageryOptions(both_directions=True)
    lay(both_ways, single(), choice=choice), treat(both_ways)
    assert len(lay(both_ways, dual(), choice=choice)) == 1 and is_told(both_ways)


def test_a_verdict_keeps_its_side_where_both_carriageways_are_one_route(both_ways):
    def joined(north):
        west, east = (-100, north), (1100, north)
        sides = zip(dual(north).items(), (west, east), (east, west), strict=True)
        return {f"N1 {name}": [start, *points, end] for (name, points), start, end in sides}

    lay(both_ways, joined(0))
    (start, _), (end, _) = treat(both_ways)
    assert lay(both_ways, joined(7)) == [line(13, start, end)]


@pytest.mark.parametrize("north", [0, 12])
def test_with_no_frames_to_follow_a_verdict_still_never_takes_the_other_carriageway(both_ways, north):
    lay(both_ways, dict([*dual().items()][:1])), treat(both_ways)
    assert lay(both_ways, dict([*dual(north).items()][1:])) == [] and is_told(both_ways)
    lay(both_ways, dual(), pipeline.plan, imagery=())
    assert lay(both_ways, dual(7)) == [line(13, 400, 600)]


def test_street_view_does_not_carry_a_verdict_to_the_other_carriageway(site, google):
    google.panoramas = {f"{east} {north}": place(east, north) for north in (6, -6) for east in range(5, 1000, 10)}
    site.server.auditor = lambda image: (audit_json("High"), None)
    lay(site, dual(), imagery="streetview")
    (start, _), (end, _) = treat(site)
    assert lay(site, dict([*dual().items()][1:]), imagery="streetview") == []
    assert lay(site, dual(7), imagery="streetview") == [line(13, start, end)]


@pytest.mark.parametrize("side_road", [[(450, 0), (450, 300)], [(400, 0), (660, 150)], [(400, 0), (740, 125)]])
def test_a_side_road_never_takes_the_verdict_of_a_road_that_is_left_out(site, side_road):
    drive(site, "photos", 0, 90, lambda metres: 400 < metres < 500)
    lay(site, single()), treat(site)
    site.photo(450, 125, heading=0), site.photo(530, 75, heading=60), site.photo(600, 75, heading=70)
    assert lay(site, {"Side": side_road}) == [] and site.column("segments", "risk").count(None) < 4


@pytest.mark.parametrize("seed", range(4))
def test_a_verdict_keeps_its_leg_of_a_hairpin_through_rough_redraws(site, seed):
    chance, hairpin = np.random.default_rng(seed), [(0, 0), (490, 0), (490, 20), (0, 20)]
    drive(site, "photos", 0, 90, lambda metres: False)
    lay(site, {"A": hairpin})
    pipeline.review_site(site.output, "A:1:400", "treated")
    for _ in range(3):
        points = np.array(shapely.segmentize(shapely.LineString(hairpin), 25).coords)
        points += chance.uniform(-1.5, 1.5, points.shape) + chance.uniform(-3, 3, 2)
        (found,) = lay(site, {"A": points[:: chance.choice([1, -1])].tolist()})
        assert np.abs(np.array(sorted(found)) - [(400, 0), (490, 10)]).max() < 12


@pytest.mark.parametrize("detour", ["a plan", "new photos"])
def test_a_verdict_finds_its_carriageway_after_a_detour(site, detour):
    drive(site, "photos", -8, 270, middle)
    lay(site, single()), treat(site)
    if detour == "a plan":
        lay(site, dual(-6), pipeline.plan, imagery=())
    else:
        lay(site, single() | {"Far": line(500)})
        site.photos = drive(site, "new", -8, 271, middle)
        lay(site, single() | {"Far": line(500)})
    assert lay(site, dual(-6)) == [line(-12, 600, 400)]
    site.photos = drive(site, "newest", -8, 269, middle)
    assert lay(site, dual(-6)) == [line(-12, 600, 400)]


@pytest.mark.parametrize(("is_undone", "end"), [(True, 600), (False, 500)])
def test_a_new_verdict_is_of_the_part_that_was_shown_unless_it_is_undone(site, is_undone, end):
    drive(site, "photos", 0, 90, middle)
    lay(site, single()), treat(site), lay(site, {"A": line(0, 0, 500)})
    (site_id,) = site.column("verdicts", "site_id")
    pipeline.review_site(site.output, site_id, "treated")
    if is_undone:
        pipeline.undo_site_review(site.output, site_id)
    assert lay(site, single()) == [line(0, 400, end)]


def test_a_verdict_with_no_frames_stays_on_a_bend_that_is_drawn_tighter(site):
    def bend(radius):
        arc = [(500 + radius * np.sin(angle), 60 - radius * np.cos(angle)) for angle in np.linspace(0, np.pi, 30)]
        return {"A": [(0, 60 - radius), *arc]}

    site.photo(25)
    lay(site, bend(60))
    pipeline.review_site(site.output, "A:1:500", "treated")
    assert len(lay(site, bend(53))) == 1 and not is_told(site)


def test_a_verdict_stays_on_a_corrected_road_when_the_largest_offset_is_lowered(site):
    drive(site, "photos", 0, 90, middle)
    lay(site, single(18)), treat(site), lay(site, single())
    site.audit(road_field="ref", overwrite=True, max_offset_m=15)
    assert [ends(row) for row in site.rows("stretches") if row["status"] == "treated"] == [line(0, 400, 600)]


def test_a_site_of_format_3_returns_whole_to_a_bent_road_that_was_left_out(site):
    drive(site, "photos", 0, 90, middle)
    bent = {"A": [(0, 0), (500, 0), (500, 500)]}
    lay(site, bent)
    pipeline.review_site(site.output, "A:1:400", "treated")
    with closing(sqlite3.connect(site.output)) as db, db:
        db.execute("ALTER TABLE sites RENAME COLUMN origin TO anchors")
        db.execute("DELETE FROM sites WHERE site_id NOT IN (SELECT site_id FROM verdicts)")
        anchors = json.dumps([place(448, 0), place(500, 52)])
        db.execute("UPDATE sites SET road = NULL, from_m = 300, to_m = 700, anchors = ?", [anchors])
        db.execute("UPDATE egarsa SET format_version = 3")
    assert lay(site, bent) == [[(300, 0), (500, 200)]] and not is_told(site)
