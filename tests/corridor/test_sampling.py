from itertools import pairwise

import geopandas
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely import LineString, MultiLineString, Point

from egarsa.corridor.options import RoadOptions
from egarsa.corridor.sampling import Corridor, sample_roads
from egarsa.errors import InputError
from tests.support.samples import GEOD, REAL_DATA, Recorder, needs_real_data, place, write_roads


def line(*points):
    return LineString([place(*point) for point in points])


def corridor(*geometries, ids=None, starts=None, feedback=None, epsg=4326, **options):
    fields = {"id": ids or [None] * len(geometries), "start": starts}
    features = geopandas.GeoDataFrame(fields, geometry=list(geometries), crs=4326).to_crs(epsg)
    options = RoadOptions(road_field="id", start_field="START" if starts else None, **options)
    return Corridor(features, options, feedback or Recorder(), "roads")


def spans(sampled):
    return [(s.route, round(s.from_m), round(s.to_m)) for s in sampled.segments]


@pytest.mark.parametrize("crs", [4326, 3857, 32645, 32646, 3106, 9678])
def test_any_crs_gives_metres_on_the_ellipsoid(tmp_path, feedback, crs):
    roads = geopandas.GeoDataFrame(geometry=[LineString([(90, 24), (90.01, 24)])], crs=4326)
    roads.to_crs(crs).to_file(tmp_path / "roads.shp")
    sampled = sample_roads(tmp_path / "roads.shp", RoadOptions(), feedback)
    assert len(sampled.segments) == 11
    assert sampled.segments[-1].to_m == pytest.approx(1017.5, abs=0.05)
    assert [s.chain_m for s in sampled.stations] == pytest.approx([*range(25, 1000, 50), 1008.75], abs=0.05)
    assert [s.heading for s in sampled.stations] == pytest.approx([90] * 21, abs=0.01)
    assert sampled.stations[0].latitude == pytest.approx(24, abs=1e-6)


def test_short_roads_keep_their_ends():
    assert [s.chain_m for s in corridor(line((0, 0), (30, 0))).stations] == [25]
    assert spans(corridor(line((0, 0), (100, 0), (200, 0), (250, 0)))) == [(1, 0, 100), (1, 100, 200), (1, 200, 250)]
    assert spans(corridor(line((0, 0), (200.005, 0)))) == [(1, 0, 100), (1, 100, 200)]


def test_no_segment_bridges_a_gap():
    parts = MultiLineString([line((0, 0), (150, 0)), line((500, 0), (650, 0))])
    assert spans(corridor(parts)) == [(1, 0, 100), (1, 100, 150), (2, 150, 250), (2, 250, 300)]


def test_pieces_join_only_under_one_id(feedback):
    pieces = line((100, 0), (250, 0)), line((100, 0), (0, 0)), line((0, 0), (100, 0))
    assert spans(corridor(*pieces, ids=["N1"] * 3, feedback=feedback))[-1] == (1, 200, 250)
    assert "counted once" in feedback.messages[0]
    assert {segment.road for segment in corridor(*pieces).segments} == {"feature 0", "feature 1", "feature 2"}


@pytest.mark.parametrize("shape", [LineString, lambda points: MultiLineString([points])])
def test_a_road_runs_the_way_it_was_drawn(shape):
    assert corridor(shape(line((200, 0), (0, 0)).coords)).stations[0].heading == pytest.approx(270, abs=0.01)


def test_a_camera_belongs_to_the_nearest_road_and_station():
    sampled = corridor(line((0, 0), (300, 0)), line((0, 20), (300, 20)), ids=["south", "north"])
    nearby = sampled.nearby([place(110, north) for north in (12, -24.9, -25.1)])
    placed, near, far = (own[0].placement if own else None for own in nearby)
    assert (placed.station.road, placed.station.chain_m, placed.segment_id) == ("north", 125, "north:1:100")
    assert (placed.chain_m, placed.offset_m) == pytest.approx((110, 8), abs=0.01)
    assert near and not far


steps = st.tuples(st.integers(-300, 300), st.integers(-300, 300))


@given(st.lists(steps, min_size=2, max_size=6, unique=True), st.floats(5, 300), st.floats(20, 300))
def test_segments_tile_any_line_and_each_has_a_station(points, spacing, length):
    road = line(*points)
    sampled = corridor(road, spacing_m=spacing, segment_m=length)
    assert all(one.to_m == pytest.approx(other.from_m) for one, other in pairwise(sampled.segments))
    assert sampled.segments[-1].to_m == pytest.approx(GEOD.geometry_length(road))
    for segment in sampled.segments:
        assert GEOD.geometry_length(segment.line) == pytest.approx(segment.to_m - segment.from_m, abs=1e-4)
    assert {s.segment_id for s in sampled.stations} == {s.segment_id for s in sampled.segments}
    assert len({s.station_id for s in sampled.stations}) == len(sampled.stations)
    assert all(road.distance(Point(s.longitude, s.latitude)) < 1e-6 for s in sampled.stations)


def test_degenerate_features_are_skipped_and_counted(tmp_path, feedback):
    lines = [shapely.force_3d(line((0, 0), (80, 0))), None, LineString(), line((5, 5), (5, 5))]
    geopandas.GeoDataFrame(geometry=lines, crs=4326).to_file(tmp_path / "roads.gpkg")
    assert spans(sample_roads(tmp_path / "roads.gpkg", RoadOptions(), feedback)) == [(1, 0, 80)]
    assert "Skipped 3" in feedback.messages[0]


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize(
    ("geometry", "crs", "cause"),
    [
        (LineString([(90, 24), (90.01, 24)]), None, "has no CRS"),
        (LineString([(500000, 2600000), (500900, 2600000)]), 4326, "metres labelled as degrees"),
        (LineString([(500000, 2600000), (500900, 2600000)]), "+proj=tmerc +lon_0=90 +ellps=evrst30", "datum shift"),
        (Point(90, 24), 4326, "holds Point"),
    ],
)
def test_unusable_layers_name_the_cause(tmp_path, feedback, geometry, crs, cause):
    geopandas.GeoDataFrame(geometry=[geometry], crs=crs).to_file(tmp_path / "roads.shp")
    with pytest.raises(InputError, match=cause):
        sample_roads(tmp_path / "roads.shp", RoadOptions(), feedback)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"spacing_m": 0.001}, "about 111 m"),
        ({"segment_m": float("nan")}, "in metres"),
        ({"road_field": "nope"}, "Their fields are: ref"),
        ({"where": "ref = 'N9'"}, "No feature"),
        ({"where": "ref ="}, "cannot be read"),
        ({"crs": "EPSG:0"}, "not a known CRS"),
        ({"layer": "nope"}, "Its layers are: roads"),
        ({"spacing_m": 0}, "in metres"),
    ],
)
def test_bad_options_name_the_cause(tmp_path, feedback, options, cause):
    roads = write_roads(tmp_path / "roads.geojson", [(0, 0), (99, 0)], properties=[{"ref": "N1"}])
    with pytest.raises(InputError, match=cause):
        sample_roads(roads, RoadOptions(**options), feedback)


@needs_real_data
@pytest.mark.parametrize(
    "name", ["gulshan303_btm_epsg9678.shp", "gulshan303_tm_epsg3106.shp", "z_zero.kml", "utm45n_noprj.shp"]
)
def test_real_reprojected_roads_land_in_the_same_place(feedback, name):
    folder, options = REAL_DATA / "roads" / "reprojected", RoadOptions()
    theirs = sample_roads(folder / "utm46n.gpkg", options, feedback).stations
    if "noprj" in name:
        with pytest.raises(InputError, match="has no CRS"):
            sample_roads(folder / name, options, feedback)
        options = RoadOptions(crs="EPSG:32645")
    ours = sample_roads(folder / name, options, feedback).stations
    gaps = [GEOD.inv(a.longitude, a.latitude, b.longitude, b.latitude)[2] for a, b in zip(ours, theirs, strict=True)]
    assert max(gaps) < 1
