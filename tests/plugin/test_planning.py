"""A planner's chain of algorithms, and the round trip to the field, in real QGIS."""

import json

import pytest

from tests.plugin.test_algorithm import in_qgis
from tests.support.samples import place, write_roads
from tests.support.site import read_layer


@pytest.fixture
def two_sites(site):
    write_roads(site.roads, [(0, 0), (2000, 0)])
    site.rate(*[0.3] * 6, *[0.9] * 6, *[0.3] * 14, *[0.89] * 6, *[0.3] * 8)
    return site


def test_a_saved_model_runs_from_the_audit_to_the_export(qgis, two_sites):
    site, folder = two_sites, two_sites.folder
    points = [
        {"type": "Feature", "properties": {}, "geometry": {"type": "Point", "coordinates": place(east)}}
        for east in (1350, 1450, 1550)
    ]
    (folder / "schools.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": points}))
    steps = [
        (
            "audit",
            {
                "INPUT": site.roads,
                "PHOTO_FOLDER": site.photos,
                "SERVER": site.server.url,
                "MODEL": "student",
                "OUTPUT": site.output,
            },
        ),
        ("context", {"LAYER": folder / "schools.geojson", "NAME": "schools"}),
        ("rank", {"WEIGHT_FIELD": "schools"}),
        ("works", {"OUTPUT": folder / "works.csv"}),
        ("export", {"LAYER": 1, "OUTPUT": folder / "sites.shp"}),
    ]
    (folder / "chain.json").write_text(json.dumps(steps, default=str), "utf-8")
    assert in_qgis(qgis, "save_model", path=str(folder / "chain.model3"))
    done = qgis.run("qgis_process", "run", folder / "chain.model3", capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [(row["from_m"], row["schools"]) for row in read_layer(folder / "sites.shp", 0)] == [(1300, 3), (300, 0)]
    assert "1+300 to 1+600" in (folder / "works.csv").read_text("utf-8").splitlines()[1]


def test_numbers_on_points_are_added_up_on_request(qgis, two_sites):
    site, schools = two_sites, two_sites.folder / "schools.csv"
    site.audit()
    schools.write_text("longitude,latitude,pupils\n" + "".join(f"{x},{y},200\n" for x, y in map(place, (350, 450))))
    given = {"INPUT": site.output, "LAYER": schools, "NAME": "pupils"}
    assert "not clear" in qgis.algorithm("context", given, capture_output=True).stderr
    assert qgis.algorithm("context", given | {"POINTS": 0}, capture_output=True).returncode == 0
    assert sum(site.column("segments", "pupils")) == 400


def test_verdicts_come_back_from_a_field_project_and_survive_a_rerun(qgis, two_sites):
    site, project = two_sites, two_sites.folder / "ভ্রমণ" / "visit.qgs"
    site.audit()
    assert qgis.algorithm("export", {"INPUT": site.output, "OUTPUT": project}, capture_output=True).returncode == 0
    seen = in_qgis(qgis, "fill_in_field_project", path=str(project))
    assert seen == {"widget": ["ValueMap", "EPSG:4326"], "locked": [True, False], "photos": [True, True]}
    done = qgis.algorithm("verdicts", {"INPUT": site.output, "FROM": project}, capture_output=True)
    assert "Added 3 verdict(s)" in done.stdout, done.stderr
    write_roads(site.roads, [(-100, 2), (2000, 2)])
    site.audit(overwrite=True)
    assert sorted((row["from_m"] - 100, row["status"], row["site_note"]) for row in site.rows("stretches")) == [
        (300, "confirmed", "0+300 to 0+600"),
        (700, "confirmed", None),
        (1300, "dismissed", "1+300 to 1+600"),
    ]
