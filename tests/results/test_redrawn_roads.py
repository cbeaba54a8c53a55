"""A verdict stays at its place when the roads change."""

import pytest

from egarsa import pipeline
from tests.support.samples import place, write_roads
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
