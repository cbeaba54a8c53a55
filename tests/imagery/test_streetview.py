import logging
import time

import pytest

from egarsa.errors import InputError, Stopped
from egarsa.imagery.online import service
from egarsa.imagery.online.streetview_client import sign
from tests.support.samples import place, write_roads
from tests.support.servers import Reply, StreetView
from tests.support.site import egarsa

SECRET = "vNIXE0xscrmjlyV-12Nj_BvUPaw="


@pytest.fixture
def one(google):
    google.panoramas = {"A": place(25)}
    return google


def test_signatures_match_the_published_vector():
    assert sign("/maps/api/geocode/json?address=New+York&client=clientID", SECRET) == "chaRF2hTJKOScPr-RQCEhZbSzIE="


def test_one_signed_image_a_panorama_facing_along_the_road(site, google, monkeypatch):
    google.secret = SECRET
    monkeypatch.setenv("EGARSA_STREETVIEW_SECRET", SECRET)
    google.panoramas = {"shared": place(55, 3), "own": place(170), "side street": place(275, 40)}
    site.audit("streetview")

    assert sorted((q["pano"], q["heading"], q["size"]) for q in google.billed) == [
        ("own", "90", "640x640"),
        ("shared", "90", "640x640"),
    ]
    assert all(request.path.endswith("metadata") for request in google.requests[:6])
    frames = site.rows("frames")
    assert [frame["image_id"] for frame in frames] == [None, "shared", None, "own", None, None]
    assert (frames[1]["captured"], frames[1]["credit"], frames[1]["offset_m"]) == ("2023-02", "© Google", 3)
    assert frames[1]["geometry"].coords[0] == place(55, 3)


def test_no_image_or_key_reaches_the_disk(site, one, monkeypatch):
    for name in ("HOME", "TMPDIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(site.folder))
    done = egarsa(*site.command("streetview"), cwd=site.folder)
    assert done.returncode == 0 and "right to this use" in done.stderr
    assert site.column("frames", "status")[0] == "audited"
    for path in filter(lambda path: path.is_file(), site.folder.rglob("*")):
        assert not any(mark in path.read_bytes() for mark in (b"JFIF", b"\x89PNG", b"/9j/", b"AIza")), path


def test_what_is_paid_for_is_never_fetched_again(site, google):
    google.panoramas = {"A": place(25), "B": place(125)}
    google.fail("/streetview", StreetView.GREY_CARD)
    site.audit("streetview")
    before = site.rows("frames")
    google.panoramas = {"newer": place(25)}
    assert site.audit("streetview").counts["unusable"] == 1
    assert len(google.billed) == 2 and site.rows("frames") == before


@pytest.mark.parametrize(
    ("endpoint", "fault"),
    [
        ("/streetview", Reply(b"", 503)),
        ("/streetview", Reply(b"", 429)),
        ("/streetview", Reply(b"<html>Log in</html>")),
        ("/streetview", Reply(b"x" * 100, cut_at=10)),
        ("/metadata", Reply({"status": "UNKNOWN_ERROR"})),
        ("/metadata", Reply(b"<html>")),
    ],
)
def test_two_failures_then_success(site, one, endpoint, fault, caplog):
    caplog.set_level(logging.DEBUG)
    write_roads(site.roads, [(0, 0), (50, 0)])
    one.fail(endpoint, fault, fault)
    assert site.audit("streetview").counts["audited"] == 1
    assert "AIza" not in caplog.text


@pytest.mark.parametrize(
    ("endpoint", "fault", "status", "reason"),
    [
        ("/streetview", StreetView.GREY_CARD, "unusable", "placeholder"),
        ("/streetview", Reply(b"<html>"), "failed", "not an image"),
        ("/streetview", Reply(b"", 404), "no_imagery", "no longer"),
        ("/streetview", Reply(b"Bad key=AIza-secret%2Fkey%2B1", 400), "failed", "key=[hidden]"),
        ("/metadata", Reply(b"", 500), "failed", "HTTP 500"),
    ],
)
def test_a_lasting_fault_is_never_a_rating(site, one, endpoint, fault, status, reason):
    one.fail(endpoint, *[fault] * 99)
    site.audit("streetview")
    frame = site.rows("frames")[0]
    assert (frame["status"], frame["risk"], frame["h_markings"]) == (status, None, None)
    assert reason in frame["reason"] and not site.server.images


def test_a_slow_reply_times_out(site, one, monkeypatch):
    monkeypatch.setattr(service, "TIMEOUT_S", 0.05)
    one.fault = lambda request: time.sleep(1)
    write_roads(site.roads, [(0, 0), (50, 0)])
    site.audit("streetview")
    assert "timed out" in site.column("frames", "reason")[0]


def test_a_bad_key_stops_at_once_and_stays_hidden(site, one, monkeypatch):
    write_roads(site.roads, [(0, 0), (5000, 0)])
    monkeypatch.setenv("EGARSA_STREETVIEW_KEY", "wrong-key-123")
    done = egarsa(*site.command("streetview"))
    assert done.returncode == 1 and "API key is invalid" in done.stderr
    assert "wrong-key-123" not in done.stderr + done.stdout and b"wrong-key-123" not in site.output.read_bytes()
    assert len(one.requests) == 1 and set(site.column("frames", "status")) == {"pending"}


def test_a_spent_quota_keeps_what_arrived(site, google):
    google.panoramas = {f"P{east}": place(east) for east in range(25, 300, 50)}
    google.fault = lambda request: Reply(b"Over quota", 403) if request.query.get("pano") == "P275" else None
    with pytest.raises(Stopped, match="Over quota"):
        site.audit("streetview")
    statuses = site.column("frames", "status")
    assert statuses.count("audited") == len(google.billed) - 1 and statuses[-1] == "pending"
    google.fault = lambda request: None
    assert site.audit("streetview").counts["audited"] == 6
    assert len(google.billed) == 7


def test_a_dead_service_or_a_useless_model_stops_the_run(site, google):
    write_roads(site.roads, [(0, 0), (5000, 0)])
    google.panoramas = {f"P{east}": place(east) for east in range(25, 5000, 50)}
    site.server.auditor = lambda image: ("I cannot help with that.", None)
    with pytest.raises(Stopped, match="no more are bought"):
        site.audit("streetview")
    assert 24 <= len(google.billed) <= 24 + 8 + 16
    google.fault = lambda request: Reply(b"", 503)
    with pytest.raises(Stopped, match="failed in a row"):
        site.audit("streetview")
    assert "no_imagery" not in site.column("frames", "status")


def test_a_run_over_budget_buys_nothing(site, one):
    with pytest.raises(InputError, match="raise --budget"):
        site.audit("streetview", budget=0)
    assert not one.billed and not site.output.exists()


@pytest.mark.parametrize(
    ("fault", "budget", "requests", "status"),
    [
        (Reply(b"x" * 100, cut_at=10), 1, 1, "failed"),
        (Reply(b"<html>"), 3, 3, "failed"),
        (Reply(b"", 504), 4, 4, "audited"),
        (Reply(b"", 503), 1, 4, "audited"),
        (Reply(b"", 429), 1, 4, "audited"),
    ],
)
def test_images_that_are_lost_on_their_way_count_against_the_budget(site, one, fault, budget, requests, status):
    one.fail("/streetview", fault, fault, fault)
    site.audit("streetview", budget=budget)
    frame = site.rows("frames")[0]
    assert sum(request.path.endswith("streetview") for request in one.requests) == requests
    assert frame["status"] == status and ("budget" in (frame["reason"] or "")) == (status == "failed")
