"""The real dock, in QGIS Desktop."""

import time

import psutil
import pytest

from tests.support.desktop import in_desktop
from tests.support.samples import place, write_roads


@pytest.fixture
def form(site):
    write_roads(site.roads, [(0, 0), (1000, 0), (1600, 800)])
    return {"roads": site.roads, "PHOTO_FOLDER": site.photos, "OUTPUT": site.output, "SERVER": site.server.url}


def test_plan_run_cancel_continue_inspect_review_export_and_reload(new_qgis, site, form):
    write_roads(site.roads, [(0, 0), (2000, 0)])
    site.rate(*([0.2, 0.2, 0.9, 0.9] * 9), (0.9, []), 0.7)
    answer = site.server.auditor
    site.server.auditor = lambda image: time.sleep(2.5) or answer(image)
    in_desktop(new_qgis, "whole_job", folder=site.folder, **form)
    assert site.column("runs", "outcome") == ["cancelled", "finished"] and len(site.server.images) == 38
    assert site.column("reviews", "note") == ["--only puddles"] * 2


def test_no_engine_outlives_the_plugin_or_qgis(new_qgis, site, form):
    site.rate(*[0.9] * 20)
    answer = site.server.auditor
    site.server.auditor = lambda image: time.sleep(30) or answer(image)
    (engine,) = in_desktop(new_qgis, "leave_during_a_run", **form)
    assert not psutil.pid_exists(int(engine)) and site.column("runs", "outcome") == ["cancelled"] * 2


def test_street_view_shows_its_terms_once_and_keeps_its_key_secret(new_qgis, site, google, form, monkeypatch):
    monkeypatch.delenv("EGARSA_STREETVIEW_KEY")
    google.panoramas = {"A&b": place(25)}
    url = in_desktop(new_qgis, "street_view", key=google.KEY, **form)
    assert url.endswith("map_action=pano&pano=A%26b&heading=90") and len(google.billed) == 1
    assert not [path for path in new_qgis.folder.rglob("*") if path.is_file() and b"AIza-secret" in path.read_bytes()]


def test_every_label_is_translatable(new_qgis):
    assert [text[:21] for text in in_desktop(new_qgis, "untranslated")] == ["It was made for rural"]


def test_the_sample_says_what_its_model_is_for(new_qgis):
    assert "must not be used to rate real roads" in in_desktop(new_qgis, "sample")
