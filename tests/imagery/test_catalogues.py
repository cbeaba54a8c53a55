"""Mapillary and Panoramax against their stand-ins."""

import logging

import pytest
from PIL import Image

from egarsa import pipeline
from egarsa.errors import Stopped
from egarsa.imagery.online.cache import ImageCache
from egarsa.io import http
from tests.support.catalogues import graph_error
from tests.support.samples import bearing_of, compass_panorama, noise, write_roads
from tests.support.servers import Reply, jpeg
from tests.support.site import egarsa


def test_an_area_is_searched_once_and_each_frame_keeps_its_credit(site, catalogue):
    first = catalogue.add(26, 3, heading=265, year=2023)
    catalogue.add(75, heading=40, panorama=True, content=compass_panorama(40))
    catalogue.add(125, bare=True)
    catalogue.add(175, bare=True, content=compass_panorama(90))
    site.audit(catalogue.NAME)
    frames = site.rows("frames")
    assert [frame["status"] for frame in frames] == ["audited"] * 4 + ["no_imagery"] * 2
    licence = {"mapillary": "CC-BY-SA-4.0", "panoramax": "etalab-2.0"}[catalogue.NAME]
    kept = [frames[0][name] for name in ("image_id", "credit", "licence", "captured", "heading", "offset_m")]
    assert kept == [first, "example", licence, "2023-03-01", 265, 3] and frames[0]["link"].endswith(first)
    assert [bearing_of(image) for image in site.server.images if image.width > 96] == pytest.approx([90, 90], abs=2)
    assert len(catalogue.searches) <= 2


@pytest.mark.parametrize("manner", ["cut", "refused or paged"])
def test_a_crowded_box_is_searched_to_the_end(site, catalogue, manner):
    if manner != "cut":
        catalogue.densest = catalogue.page = 700
    for index in range(2100):
        catalogue.add(5 + index / 50, 20)
    nearest = catalogue.add(25)
    site.audit(catalogue.NAME)
    assert site.column("frames", "image_id")[0] == nearest


@pytest.mark.parametrize("limits_side", [True, False])
def test_boxes_stay_under_either_reading_of_the_limit(site, mapillary, limits_side):
    mapillary.limits_side = limits_side
    write_roads(site.roads, [(0, 0), (5000, 0)])
    for east in range(300, 5000, 600):
        mapillary.add(east)
    assert site.audit("mapillary", spacing_m=600, segment_m=600).counts["audited"] == 8


def test_a_false_miss_is_found_in_the_tiles(site, mapillary, caplog):
    caplog.set_level(logging.DEBUG)
    mapillary.search_is_blind = True
    names = [mapillary.add(25), mapillary.add(275)]
    mapillary.add(150, 400)
    site.audit("mapillary")
    assert list(filter(None, site.column("frames", "image_id"))) == names and "0f0f0f" not in caplog.text


@pytest.mark.parametrize("status", [200, 401, 500])
def test_a_bad_token_stops_at_once_and_stays_hidden(site, mapillary, monkeypatch, status):
    mapillary.bad_token_status = status
    monkeypatch.setenv("EGARSA_MAPILLARY_TOKEN", "MLY|9|wrong")
    with pytest.raises(Stopped, match="refused the token") as stop:
        site.audit("mapillary")
    assert "wrong" not in str(stop.value) and b"wrong" not in site.output.read_bytes()
    assert len(mapillary.requests) == 1 and set(site.column("frames", "status")) == {"pending"}


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        ("/images", graph_error("Service temporarily unavailable", 2)),
        ("/images", graph_error("Application request limit reached", 4, 403)),
        ("/images", graph_error("Application request limit reached", 4, 429)),
        ("/images", Reply(b'{"data": [{"id"')),
        ("cdn/1000000000000000", Reply(b"URL signature expired", 403)),
        ("cdn/1000000000000000", Reply(b"<html>")),
    ],
)
def test_mapillary_faults_that_pass(site, mapillary, path, fault):
    mapillary.add(25)
    mapillary.fail(path, fault, fault)
    assert site.audit("mapillary").counts["audited"] == 1


def test_a_limit_that_lasts_stops_the_run(site, mapillary):
    mapillary.fault = lambda request: graph_error("Application request limit reached", 4, 403)
    with pytest.raises(Stopped, match="quota is spent"):
        site.audit("mapillary")


@pytest.mark.parametrize(
    "fault",
    [
        Reply({"message": "No", "status": 400}, 400),
        Reply(b"<html>No</html>", 400),
        Reply(b"", 503),
        Reply({"features": None}),
    ],
)
def test_a_failed_search_is_not_a_gap_and_buys_nothing(site, panoramax, google, fault):
    panoramax.fault = lambda request: fault
    assert site.audit("panoramax,streetview").counts["failed"] == 6 and not google.requests


def test_asset_links_may_redirect(site, panoramax):
    panoramax.redirects = True
    panoramax.add(25)
    assert site.audit("panoramax").counts["audited"] == 1


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (Image.new("RGB", (96, 64), (5, 5, 5)), "black"),
        (noise(1).point(lambda value: 246 + value // 30), "blown out"),
        (Image.new("RGB", (96, 64), (228, 227, 223)), "placeholder"),
        (Reply(jpeg(noise(1)).body[:700]), "damaged"),
    ],
)
def test_the_next_best_frame_replaces_an_unusable_one(site, catalogue, content, reason):
    catalogue.add(25, content=content, sequence="night")
    catalogue.add(27, content=content, sequence="night")
    catalogue.add(40)
    for _ in range(2):
        site.audit(catalogue.NAME)
        bad, good, *_ = site.rows("frames")
        assert reason in bad["reason"] and (good["status"], round(good["chain_m"])) == ("audited", 40)
        assert [site.rows("segments")[0][name] for name in ("status", "n_stations", "n_frames")] == ["assessed", 2, 1]
    assert len(site.server.images) == 1


def test_a_reply_past_the_size_limit_is_refused(site, panoramax, monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 5000)
    panoramax.add(25, content=noise(1, (900, 900)))
    site.audit("panoramax")
    assert "over 0.005 MB" in site.column("frames", "reason")[0] and len(panoramax.sent) == 1


def test_the_cache_serves_reruns_and_reviews_until_it_is_cleared(site, catalogue):
    catalogue.add(25, panorama=True, content=compass_panorama(90))
    site.audit(catalogue.NAME, choice={"both_directions": True})
    site.output = site.folder / "again.gpkg"
    site.audit(catalogue.NAME)
    frame_id = site.column("frames", "frame_id")[0]
    assert egarsa("photos", site.output, frame_id, "-o", site.folder).returncode == 0
    assert (
        bearing_of(Image.open(site.folder / f"{frame_id}.jpg")) == pytest.approx(90, abs=2) and len(catalogue.sent) == 1
    )
    assert "holds 1 image" in egarsa("cache").stdout and "holds 0 image" in egarsa("cache", "--clear").stdout


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setenv("EGARSA_CACHE_GB", "0.002")
    cache = ImageCache()
    for index in range(100):
        cache.get(str(index), lambda: bytes(100_000))
    assert sum(path.stat().st_size for path in cache.folder.rglob("*.val")) <= 2e6 and len(cache.store) > 5


def test_doctor_checks_each_key_for_free(google, mapillary, panoramax, monkeypatch):
    services = [f"--imagery={name}" for name in ("streetview", "mapillary", "panoramax")]
    monkeypatch.setenv("EGARSA_MAPILLARY_TOKEN", "MLY|9|wrong")
    done = egarsa("doctor", *services)
    assert "streetview answers, and accepts the key" in done.stdout and "panoramax answers" in done.stdout
    assert (
        done.returncode == 1 and "refused the token" in done.stdout and "wrong" not in done.stdout and not google.billed
    )


def test_a_plan_of_a_dead_service_claims_no_coverage_figure_as_final(site, panoramax):
    panoramax.fault = lambda request: Reply(b"", 503)
    assert "search failed at 6" in str(pipeline.plan(site.roads, imagery="panoramax"))
