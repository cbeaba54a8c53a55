"""The built zip in a real QGIS, with the real engine."""

import ast
import configparser
import json
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import geopandas
import pyogrio
import pytest

from egarsa import __version__, pipeline
from egarsa.audit.vocabulary import Category
from egarsa.results.store.schema import FORMAT_VERSION
from egarsa.results.styles.layers import COLOURS, GREY, PRIORITY_COLOURS
from tests.support.samples import REAL_DATA, ROOT, SMOLVLM, audit_json, needs_real_data, noise, place, write_roads
from tests.support.site import read_layer


@pytest.fixture
def parameters(site):
    paths = {"INPUT": site.roads, "PHOTO_FOLDER": site.photos, "OUTPUT": site.output}
    return {name: str(path) for name, path in paths.items()} | {"SERVER": site.server.url, "MODEL": "student"}


def in_qgis(qgis, scenario, **settings):
    done = qgis.run(
        "python3", Path(__file__).with_name("in_qgis.py"), scenario, json.dumps(settings), capture_output=True
    )
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_selected_features_become_styled_layers(qgis, site, parameters):
    write_roads(site.roads, [(0, 0), (300, 0)], [(0, 500), (90, 500)])
    lines = dict(zip(["012", "ঢাকা"], geopandas.read_file(site.roads).to_crs(32646).geometry.to_wkt(), strict=True))
    answers = {90: audit_json("High"), 91: audit_json("Low"), 92: "Sorry."}
    site.server.auditor = lambda image: (answers[image.width], None)
    for east, width in ((25, 90), (125, 91), (175, 92)):
        site.photo(east, image=noise(east, (width, 64)))
    seen = in_qgis(qgis, "selection", parameters=parameters, lines=lines)

    high, low = COLOURS["High"], COLOURS["Low"]
    assert [sorted(colours) for colours in seen["segments"]] == [
        [PRIORITY_COLOURS[1]],
        sorted([PRIORITY_COLOURS[4], "#ffffff"]),
        [GREY],
    ]
    assert seen["frames"] == [[high], [GREY], [low], [GREY], [GREY], [GREY]]
    assert seen["aliases"] == ["Bus stoppage", "Observation"] and seen["read_only"]
    assert "Model: student" in seen["legend"]
    assert seen["tree"] == [["audit", ["Spots", "Frames", "Stretches", "Segments", "Roads", "Hazards"]]]
    assert seen["roads"] == ["feature -2"] + ["feature 1"] * 3
    assert site.column("segments", "src_fid") == ["ঢাকা", "012", "012", "012"]


def test_a_filtered_database_layer_gets_the_projects_datum_transformation(qgis, site, parameters):
    write_roads(site.roads, [(0, 500), (90, 500)], [(0, 0), (100, 0)], properties=[{"ref": "N1"}, {"ref": "N2"}])
    site.photo(1025)
    assert in_qgis(qgis, "filtered_and_shifted", parameters=parameters, roads=str(site.roads)) == "spatialite"
    assert site.column("roads", "road") == ["N2"] and site.column("frames", "chain_m")[0] == pytest.approx(25, abs=0.1)
    assert site.column("frames", "status")[0] == "audited"
    # The engine cannot go back by the project's transformation, so it must not go back by another.
    pipeline.export(site.output, site.folder / "high.shp")
    assert pyogrio.read_info(site.folder / "high.shp")["crs"] == "EPSG:4326"


def test_a_plan_takes_several_sources_and_asks_which_layer(qgis, site, mapillary, google):
    mapillary.add(25)
    google.panoramas = {"A": place(25), "B": place(225)}
    roads = site.folder / "all.gpkg"
    for name in ("rivers", "roads"):
        geopandas.read_file(site.roads).to_crs(32646).to_file(roads, layer=name)
    plan = {"IMAGERY": 3, "IMAGERY_2": 2, "OUTPUT": site.output}
    assert "several layers" in qgis.algorithm("plan", plan | {"INPUT": roads}, capture_output=True).stderr
    done = qgis.algorithm("plan", plan | {"INPUT": f"{roads}|layername=roads"}, capture_output=True)
    assert "TO_BILL:\t1" in done.stdout and "COVERED_KM:\t0.2" in done.stdout and not google.billed, done.stderr
    pipeline.export(site.output, site.folder / "plan.shp", pipeline.Selection(min_risk=None))
    assert geopandas.read_file(site.folder / "plan.shp").crs.to_epsg() == 32646


def test_the_plugin_and_the_engine_use_the_same_words(qgis):
    seen = in_qgis(qgis, "words")
    assert seen["categories"] == {category.field: category for category in Category}
    assert seen["names"] == [category.label for category in Category]
    assert (seen["colours"], seen["grey"], seen["format"]) == (COLOURS, GREY, FORMAT_VERSION)


def test_cancel_stops_the_engine_and_keeps_its_answers(qgis, site, parameters):
    write_roads(site.roads, [(0, 0), (5000, 0)])
    for east in range(25, 5000, 50):
        site.photo(east)
    site.server.auditor = lambda image: time.sleep(0.4) or (audit_json(), None)
    assert "Cancelled" in in_qgis(qgis, "cancel", parameters=parameters)
    assert set(site.column("frames", "status")) == {"audited", "pending"}
    assert site.column("runs", "outcome") == ["cancelled"]


def test_a_stored_key_reaches_street_view_and_no_log(qgis, site, google, parameters, monkeypatch):
    monkeypatch.delenv("EGARSA_STREETVIEW_KEY")
    google.panoramas = {"A": place(25)}
    log = in_qgis(qgis, "stored_key", parameters=parameters | {"IMAGERY": 2}, key=google.KEY)
    assert site.column("frames", "status")[0] == "audited"
    assert "right to this use" in log and "AIza" not in log


def test_the_engine_gets_the_proxy_and_none_of_qgiss_paths(qgis):
    seen = in_qgis(qgis, "environment")
    assert not [name for name in seen["names"] if name.startswith(("PYTHON", "GDAL_", "PROJ_", "QGIS_"))]
    assert seen["proxy"] == "http://me:p%40ss@127.0.0.1:3128" and not seen["imported"]


def test_qgis_process_takes_a_point_layer(qgis, site, parameters):
    photo = site.photo(25)
    points = geopandas.points_from_xy(*zip(place(225), strict=True), crs=4326).to_crs(3857)
    geopandas.GeoDataFrame({"file": [f"photos/{photo.name}"]}, geometry=points).to_file(site.folder / "ছবি 1.shp")
    del parameters["PHOTO_FOLDER"]
    done = qgis.algorithm(
        "audit", parameters | {"IMAGERY": 1, "PHOTO_TABLE": site.folder / "ছবি 1.shp"}, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert site.column("segments", "risk") == [None, None, "High"]
    assert site.column("roads", "road") == ["feature 0"]


def test_refusals_reach_the_user(qgis, site, parameters, monkeypatch):
    site.photo(25)
    roads = site.folder / "roads.gpkg"
    geopandas.read_file(site.roads).to_file(roads)
    for change, cause in (
        ({"MODEL": "other"}, "no model named other"),
        ({"INPUT": roads, "OUTPUT": roads, "OVERWRITE": True}, "holds an input"),
    ):
        done = qgis.algorithm("audit", parameters | change, capture_output=True)
        assert done.returncode and cause in done.stderr
    monkeypatch.setenv("EGARSA_PYTHON", str(Path(sys.base_prefix, "bin", "python3")))
    assert "did not start the engine" in qgis.algorithm("audit", parameters, capture_output=True).stderr


@needs_real_data
def test_real_panoramas_with_a_real_model(qgis, tmp_path):
    thailand = REAL_DATA / "thailand"
    imagery = {"IMAGERY": 1, "PHOTO_TABLE": thailand / "photos.csv", "SPACING": 1000, "SEGMENT": 750}
    model = {"MODEL": SMOLVLM, "DEVICE": "cpu", "OUTPUT": tmp_path / "audit.gpkg"}
    done = qgis.algorithm("audit", {"INPUT": thailand / "road.geojson", **imagery, **model}, capture_output=True)
    assert done.returncode == 0 and "unmeasured" in done.stdout, done.stderr
    segments = read_layer(tmp_path / "audit.gpkg", "segments")
    assert (segments[0]["status"], segments[0]["model"], segments[-1]["status"]) == (
        "assessed",
        SMOLVLM,
        "not_assessed",
    )


def test_the_plugin_is_valid_python_3_9_and_matches_the_engine(qgis):
    metadata = configparser.ConfigParser()
    metadata.read(qgis.plugins / "egarsa_plugin" / "metadata.txt")
    assert metadata["general"]["version"] == __version__
    for path in (ROOT / "egarsa_plugin").rglob("*.py"):
        ast.parse(path.read_text(), feature_version=(3, 9))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_sheet_is_read_in_qgis_as_on_the_command_line(qgis, site, parameters, encoding):
    site.photo(25)
    table = "Survey of March\n\nFile;Lat;Lon;Author\nphotos/25_0.jpg;24,0;90,00025;José\n"
    (site.folder / "t.csv").write_text(table, encoding)
    given = {"IMAGERY": 1, "PHOTO_TABLE": site.folder / "t.csv", "PHOTO_FOLDER": site.folder}
    done = qgis.algorithm("audit", parameters | given, capture_output=True)
    assert done.returncode == 0 and site.column("frames", "credit")[0] == "José", done.stderr


def test_the_plugin_reads_what_is_committed_while_the_engine_writes(qgis, site):
    write_roads(site.roads, [(0, 0), (100, 0)])
    site.rate(0.9, 0.9)
    site.audit()
    path = site.output.rename(site.folder / "50% #1 ঢাকা.gpkg")
    assert in_qgis(qgis, "read_during_a_write", results=str(path)) == [["High"], ["High"], ["Low"], ["Medium"]]
    assert not list(site.folder.glob("*-wal"))


def test_the_plugin_reads_an_archive_and_finds_no_row_in_a_file_that_has_gone(qgis, site):
    write_roads(site.roads, [(0, 0), (100, 0)])
    site.rate(0.9, 0.9)
    site.audit()
    with closing(sqlite3.connect(site.output)) as db:
        db.execute("PRAGMA journal_mode = WAL")
    assert in_qgis(qgis, "read_an_archive", results=str(site.output)) == ["High", None, True]
