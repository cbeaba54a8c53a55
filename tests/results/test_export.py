import csv
import json
import zipfile
from xml.etree import ElementTree

import geopandas
import openpyxl
import pytest
import shapefile
from hypothesis import given
from hypothesis import strategies as st

from egarsa import pipeline
from egarsa.audit.vocabulary import Category, Risk
from egarsa.errors import InputError
from egarsa.pipeline import Selection
from egarsa.results.export.shapefile import short_names
from tests.support.samples import place, write_roads
from tests.support.site import egarsa

LONG = "ক" * 85
OWN = {
    "name": "=SUM(A1) <b>x</b>",
    "code": "012042002",
    "surface_type": LONG,
    "surface_type_old": "[% 1+1 %]",
    "নাম": "ঢাকা",
    "lanes": 2,
    "source": "survey",
    "file": "F-7",
    "crs": "mine",
}


@pytest.fixture
def audited(site):
    write_roads(site.roads, [(0, 0), (700, 0)], properties=[OWN])
    geopandas.read_file(site.roads).to_crs(3106).to_file(site.folder / "roads.gpkg")
    site.roads = site.folder / "roads.gpkg"
    site.rate(0.7, 0.7, (0.8, ["drainage"]), 0.8, 0.2, 0.2, 0.9, 0.9)
    site.audit(road_field="name")
    return site


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_shapefile_loses_nothing(audited):
    path = audited.folder / "উচ্চ ঝুঁকি" / "high risk.shp"
    done = egarsa("export", audited.output, "-o", path)
    assert done.returncode == 0 and "0.30 km of the 0.70" in done.stdout and not done.stderr
    with shapefile.Reader(path) as reader:
        rows, first = [record.as_dict() for record in reader.records()], reader.shape(0).points[0]
    assert [(row["from_m"], row["risk"], row["rank"]) for row in rows] == [
        (0, "High", 2),
        (100, "High", 2),
        (300, "High", 1),
    ]
    assert first == pytest.approx(geopandas.read_file(audited.roads).geometry[0].coords[0], abs=0.05)
    names = {row["full name"]: row["field"] for row in read_csv(path.with_name("high risk_fields.csv"))}
    assert {name: rows[0][names[name]] for name in OWN} == OWN | {"surface_type": "ক" * 83 + "…"}
    assert [(row["row"], row["whole text"]) for row in read_csv(path.with_name("high risk_text.csv"))] == [
        (n, LONG) for n in "123"
    ]
    assert (rows[0]["model"], rows[0]["unknown_km"], rows[0]["captured"]) == ("student", 0.3, "2020-01-02")
    assert path.with_suffix(".cpg").read_text() == "UTF-8" and "Gulshan" in path.with_suffix(".prj").read_text()
    assert "priority = 1" in path.with_suffix(".qml").read_text()


@pytest.mark.parametrize("layer", ["segments", "stretches", "frames"])
@pytest.mark.parametrize("suffix", [".zip", ".gpkg", ".geojson", ".kml"])
def test_each_format_lands_in_the_right_place_with_its_context(audited, suffix, layer):
    path = audited.folder / f"out{suffix}"
    pipeline.export(audited.output, path, Selection(layer, top=1))
    features = geopandas.read_file(path, layer=0)
    assert features.crs.to_epsg() == (3106 if suffix in (".zip", ".gpkg") else 4326)
    assert features.to_crs(4326).geometry[0].coords[0] == pytest.approx(
        place(325 if layer == "frames" else 300), abs=1e-6
    )
    assert (features.road[0], features.unknown_km[0], features.model[0]) == (
        OWN["name"],
        0.3,
        "student",
    ) and features.model_note[0]
    if suffix == ".zip":
        assert {"out.qml", "out.cpg", "out_fields.csv", "out_text.csv"} <= set(zipfile.ZipFile(path).namelist())


def test_text_stays_text(audited):
    for suffix in ("csv", "xlsx", "kml"):
        pipeline.export(audited.output, audited.folder / f"out.{suffix}")
    assert read_csv(audited.folder / "out.csv")[0]["road"] == "'" + OWN["name"]
    book = openpyxl.load_workbook(audited.folder / "out.xlsx")
    cells = {header.value: cell for header, cell in zip(*book["segments"][1:2], strict=True)}
    assert [(cells[name].value, cells[name].data_type) for name in ("road", "code", "lanes")] == [
        (OWN["name"], "s"),
        ("012042002", "s"),
        (2, "n"),
    ]
    assert "0.30 km" in dict(book["about"].values)["Not assessed"]
    assert "&lt;b&gt;x" in ElementTree.parse(audited.folder / "out.kml").find(".//{*}Placemark/{*}description").text


@pytest.mark.parametrize(
    ("selection", "starts"),
    [
        (Selection(min_risk=Risk.LOW), [0, 100, 200, 300]),
        (Selection(min_risk=None), list(range(0, 700, 100))),
        (Selection(hazards=(Category.DRAINAGE,)), [100]),
        (Selection("stretches", roads=(OWN["name"],)), [300, 0]),
        (Selection("stretches", top_km=0.29), [300]),
        (Selection(top_km=0.3), [0, 100, 300]),
    ],
)
def test_filters(audited, selection, starts):
    pipeline.export(audited.output, audited.folder / "out.geojson", selection)
    assert [
        f["properties"]["from_m"] for f in json.loads((audited.folder / "out.geojson").read_text())["features"]
    ] == starts


def test_credits_travel(site, mapillary):
    mapillary.add(25)
    site.audit("mapillary")
    for layer in ("segments", "stretches"):
        pipeline.export(site.output, site.folder / f"{layer}.csv", Selection(layer))
        assert read_csv(site.folder / f"{layer}.csv")[0]["credit"] == "example (Mapillary, CC-BY-SA-4.0)"


def test_refusals_leave_no_file_and_replace_none(audited):
    folder = audited.folder
    (folder / "taken.dbf").write_text("mine")
    before = {path: path.read_bytes() for path in folder.glob("*.*")}
    for name, options, cause in (
        ("out.shp", {"selection": Selection(hazards=(Category.BUS_STOPPAGE,))}, "No segments match"),
        ("out.shp", {"selection": Selection(roads=("N9",))}, "no road N9"),
        ("out.shp", {"selection": Selection(top_km=0.05)}, "alone is 0.10 km"),
        ("out.kml", {"crs": "EPSG:32646"}, "always in WGS 84"),
        ("out.dwg", {}, "extension"),
        ("taken.shp", {}, "--overwrite"),
        ("audit.gpkg", {"overwrite": True}, "never replaced"),
        ("roads.gpkg", {"overwrite": True}, "never replaced"),
    ):
        with pytest.raises(InputError, match=cause):
            pipeline.export(audited.output, folder / name, **options)
    assert {path: path.read_bytes() for path in folder.glob("*.*")} == before
    (folder / "taken.qix").write_text("stale")
    pipeline.export(audited.output, folder / "taken.shp", crs="EPSG:32646", overwrite=True)
    assert geopandas.read_file(folder / "taken.shp").crs.to_epsg() == 32646 and not (folder / "taken.qix").exists()


@given(st.lists(st.text("aA_ 1ক", min_size=1, max_size=13), unique=True, max_size=30))
def test_short_names_are_distinct_and_fit(names):
    short = list(short_names(["risk", *names]).values())
    assert len({name.lower() for name in short}) == len(short) and short[0] == "risk"
    assert all(name.isascii() and name[0].isalpha() and len(name) <= 10 for name in short)
