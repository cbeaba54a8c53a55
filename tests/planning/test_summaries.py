"""Summaries by section and by district."""

import json
import shutil
from itertools import pairwise

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from egarsa import pipeline
from egarsa.planning.cutting import cut_at_features
from tests.support.samples import write_roads
from tests.support.site import Site, egarsa, read_layer
from tests.support.surveys import with_sections_and_rates, write_layer


@pytest.fixture
def audited(site):
    return with_sections_and_rates(site)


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


def test_the_figures_come_as_json(audited):
    rows = json.loads(egarsa("summary", audited.output, "--by", "road", "--json").stdout)
    assert [(row["road"], round(row["length_m"])) for row in rows] == [("R1", 2000)]
