"""Road files as agencies keep them."""

import zipfile
from itertools import pairwise

import geopandas
import numpy as np
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely import LineString, MultiLineString, Point

from egarsa import pipeline
from egarsa.corridor.options import RoadOptions
from egarsa.corridor.sampling import sample_roads
from egarsa.errors import InputError
from tests.corridor.test_sampling import corridor, line, spans
from tests.support.samples import GEOD, REAL_DATA, needs_real_data, place


def routes(sampled):
    """Each route's road, chainage, and first and last metres east."""
    ends = {}
    for s in sampled.segments:
        first, last = (round((x - 90) / (place(1)[0] - 90)) for x, _ in (s.line.coords[0], s.line.coords[-1]))
        road, from_m, _, start, _ = ends.get((s.road, s.route), (s.road, round(s.from_m), 0, first, 0))
        ends[s.road, s.route] = road, from_m, round(s.to_m), start, last
    return list(ends.values())


@pytest.fixture
def road():
    return geopandas.GeoDataFrame({"name": ["ঢাকা"]}, geometry=[line((0, 0), (250, 0))], crs=4326)


@pytest.mark.parametrize("form", ["shp", "zip", "gpkg", "geojson", "kml", "kmz", "gpx"])
def test_every_format(tmp_path, feedback, road, form):
    folder = tmp_path / "সড়ক ২০২৬ (new)"
    folder.mkdir()
    path = folder / f"my roads.{form}"
    if form == "zip":
        road.to_file(tmp_path / "roads.shp")
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("__MACOSX/data/._roads.shp", "junk")
            for part in tmp_path.glob("roads.*"):
                archive.write(part, f"data/{part.name}")
    else:
        pyogrio.write_dataframe(
            road,
            path,
            layer="roads" if "k" in form else None,
            driver={"kmz": "LIBKML", "kml": "KML", "gpx": "GPX"}.get(form),
        )
    assert routes(sample_roads(path, RoadOptions(road_field="name"), feedback)) == [("ঢাকা", 0, 250, 0, 250)]


def test_several_line_layers_ask_which(tmp_path, feedback, road):
    road.to_file(tmp_path / "all.gpkg", layer="union roads")
    road.set_geometry([Point(90, 24)], crs=4326).to_file(tmp_path / "all.gpkg", layer="schools")
    assert len(sample_roads(tmp_path / "all.gpkg", RoadOptions(), feedback).stations) == 5
    road.to_file(tmp_path / "all.gpkg", layer="rivers")
    with pytest.raises(InputError, match="--layer: union roads, rivers"):
        sample_roads(tmp_path / "all.gpkg", RoadOptions(), feedback)


def test_kml_with_a_folder_of_points_and_a_labelled_line(tmp_path, feedback):
    point, ends = (
        "<Point><coordinates>90,24</coordinates></Point>",
        " ".join("{},{},5".format(*place(east)) for east in (0, 250)),
    )
    (tmp_path / "roads.kml").write_text(
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Folder><name>Posts</name><Placemark>{point}</Placemark></Folder>'
        f"<Folder><name>Roads</name><Placemark><MultiGeometry>{point}<LineString><coordinates>{ends}</coordinates></LineString>"
        "</MultiGeometry></Placemark></Folder></Document></kml>"
    )
    assert spans(sample_roads(tmp_path / "roads.kml", RoadOptions(), feedback))[-1] == (1, 200, 250)


def test_curves_and_measures(tmp_path, feedback):
    x, y = 200_000, 2_650_000
    (tmp_path / "roads.csv").write_text(
        f'id,WKT\n1,"CIRCULARSTRING ({x} {y},{x + 100} {y + 100},{x + 200} {y})"\n'
        f'2,"LINESTRING ZM ({x} {y} 1 0,{x} {y - 80} 90 5)"'
    )
    found = routes(sample_roads(tmp_path / "roads.csv", RoadOptions(crs="EPSG:32646"), feedback))
    assert [route[2] for route in found] == pytest.approx([314, 80], abs=1)


def test_pieces_drawn_apart_make_one_route_despite_a_digitising_gap():
    pieces = line((100, 0), (300, 0)), line((99.8, 0), (0, 0))
    assert routes(corridor(*pieces, ids=["N1"] * 2)) == [("N1", 0, 300, 0, 300)]
    assert routes(corridor(*pieces, ids=["N1"] * 2, reverse=True)) == [("N1", 0, 300, 300, 0)]


@pytest.mark.parametrize(
    ("pieces", "count"),
    [
        ([[(0, 0), (200, 0)], [(200, 0), (400, 100)], [(200, 0), (350, -100)]], 3),
        ([[(0, 0), (200, 0), (200, 200)], [(0, 0), (0, 200), (200, 200)]], 1),
        ([[(-99, 0), (0, 0)], [(0, 0), (150, 8), (300, 0)], [(300, 0), (150, -8), (0, 0)], [(300, 0), (420, 0)]], 4),
    ],
    ids=["fork", "ring", "dual carriageway"],
)
def test_every_branch_is_covered_once_with_no_jump(pieces, count):
    lines = [line(*piece) for piece in pieces]
    sampled = corridor(*lines, ids=["N1"] * len(lines))
    assert len(routes(sampled)) == count and all(
        a.to_m == pytest.approx(b.from_m) for a, b in pairwise(sampled.segments)
    )
    assert sampled.segments[-1].to_m == pytest.approx(sum(map(GEOD.geometry_length, lines)))
    assert (
        shapely.hausdorff_distance(
            MultiLineString([s.line for s in sampled.segments]), MultiLineString(lines), densify=0.1
        )
        < 1e-7
    )


def test_a_piece_that_repeats_part_of_another_counts_once(feedback):
    pieces = line((0, 0), (100, 0), (300, 0)), line((350, 0), (300, 0), (100, 0))
    assert routes(corridor(*pieces, ids=["N1"] * 2, feedback=feedback)) == [("N1", 0, 350, 0, 350)]
    assert "counted once: N1" in feedback.messages[0]


def test_a_copy_with_other_vertices_counts_once(feedback):
    sampled = corridor(line((0, 0), (300, 0)), line((0, 0), (150, 0), (300, 0)), ids=["N1"] * 2, feedback=feedback)
    assert routes(sampled) == [("N1", 0, 300, 0, 300)] and "counted once" in feedback.messages[0]


@pytest.mark.parametrize("back_to", [120, 0])
def test_a_line_that_doubles_back_counts_once(feedback, back_to):
    loop = line((0, 500), (200, 500), (100, 600), (100, 400))
    sampled = corridor(line((0, 0), (300, 0), (back_to, 0)), loop, ids=["N1", "N2"], feedback=feedback)
    assert routes(sampled)[0] == ("N1", 0, 300, 0, 300)
    (message,) = feedback.messages
    assert "counted once" in message and message.endswith(": N1.")


def test_join_stops_at_a_branch_and_is_hinted_at(feedback):
    pieces = [line((east, 0), (east + 40, 0)) for east in range(0, 600, 40)]
    side_road, crossing = line((400, 0), (400, 90)), line((520, -50), (520, 0), (520, 50))
    assert len(routes(corridor(*pieces, side_road, feedback=feedback))) == 16 and "--join" in feedback.messages[0]
    joined = routes(corridor(*pieces, side_road, crossing, join=True))
    assert joined[:3] == [
        ("feature 0", 0, 400, 0, 400),
        ("feature 10", 0, 120, 400, 520),
        ("feature 13", 0, 80, 520, 600),
    ]


def test_start_chainage_comes_from_a_field(feedback):
    pieces = line((900, 0), (1000, 0)), line((300, 0), (100, 0)), line((100, 0), (0, 0))
    sampled = corridor(*pieces, ids=["N1"] * 3, starts=["2+223", "1423", "1+323"], feedback=feedback)
    assert routes(sampled) == [("N1", 1323, 1623, 0, 300), ("N1", 2223, 2323, 900, 1000)] and not feedback.messages
    corridor(*pieces, ids=["N1"] * 3, starts=[2.223, 1.423, 1.323], feedback=feedback)
    assert "must be in metres" in feedback.messages[0]
    corridor(pieces[2], pieces[0], ids=["N1"] * 2, starts=[0, 0.9], feedback=feedback)
    assert "must be in metres" in feedback.messages[1]
    with pytest.raises(InputError, match="start of N1 is '1,323'"):
        corridor(pieces[0], ids=["N1"], starts=["1,323"])


def test_a_route_of_one_feature_runs_on_from_its_neighbours_whichever_way_it_was_drawn(feedback):
    """The spur has a chainage of its own, so its neighbours say nothing of its direction."""
    pieces = line((0, 0), (500, 0)), line((998, 0), (502, 0)), line((1000, 0), (1500, 0)), line((1500, 9), (1700, 9))
    sampled = corridor(*pieces, ids=["N1"] * 4, starts=[5000, 5500, 6000, 0], feedback=feedback)
    assert [route[3:] for route in routes(sampled)] == [(1500, 1700), (0, 500), (502, 998), (1000, 1500)]


@pytest.mark.parametrize("drawn", [1, -1])
def test_a_ring_starts_at_its_lowest_value(feedback, drawn):
    corners = [(0, 0), (500, 0)], [(500, 0), (500, 500), (0, 500)], [(0, 500), (0, 0)]
    sampled = corridor(
        *(line(*own[::drawn]) for own in corners), ids=["R"] * 3, starts=[0, 500, 1500], feedback=feedback
    )
    first = sampled.stations[0]
    assert (first.longitude, first.latitude) == pytest.approx(place(25), abs=1e-5) and not feedback.messages


def test_a_stray_vertex_is_named(feedback):
    corridor(line((0, 0), (100, 100_000), (200, 0)), line((0, 9), (900, 9)), ids=["R370", "N1"], feedback=feedback)
    assert feedback.messages[0].endswith("far off its road: R370.")


def test_too_many_stations_are_refused():
    with pytest.raises(InputError, match="over 4,000,000 stations"):
        corridor(line((0, 0), (0, 4_100_000)), spacing_m=1)


corners = st.tuples(st.integers(-3, 3), st.integers(-3, 3)).map(lambda cell: (137 * cell[0], 111 * cell[1]))


def union_length(pieces):
    """In metres, with every overlap counted once."""
    return shapely.union_all([LineString(piece) for piece in pieces]).length


def never_doubles_back(piece):
    return union_length([piece]) == pytest.approx(LineString(piece).length)


@given(
    st.lists(st.lists(corners, min_size=2, max_size=4, unique=True).filter(never_doubles_back), min_size=1, max_size=7),
    st.randoms(),
    st.sampled_from([3857, 32645, 3106]),
)
def test_neither_order_nor_crs_changes_the_segments(pieces, chance, epsg):
    lines, ids = [line(*piece) for piece in pieces], ["N1"] * len(pieces)
    first, second = corridor(*lines, ids=ids), corridor(*chance.sample(lines, len(lines)), ids=ids, epsg=epsg)
    assert spans(first) == spans(second)
    for one, other in zip(first.segments, second.segments, strict=True):
        assert np.allclose(
            shapely.get_coordinates(one.line)[[0, -1]], shapely.get_coordinates(other.line)[[0, -1]], rtol=0, atol=1e-6
        )
    assert first.segments[-1].to_m == pytest.approx(union_length(pieces), rel=1e-4)
    assert all(MultiLineString(lines).distance(Point(s.longitude, s.latitude)) < 1e-6 for s in first.stations)


@needs_real_data
@pytest.mark.parametrize(
    ("name", "options", "km"),
    [("osm", {}, 3639.1), ("osm", {"join": True, "road_field": "ref"}, 3639.1), ("national", {}, 15592.2)],
)
def test_real_networks_keep_their_length(name, options, km):
    (path,) = (REAL_DATA / "roads" / name).glob("*.shp")
    assert pipeline.plan(path, sampling=RoadOptions(**options)).length_km == pytest.approx(km, rel=0.001)
