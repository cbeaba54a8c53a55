"""The one rule, over several sources, and the plan that shows it beforehand."""

import json
import random
import threading
from collections import Counter

import pytest
from PIL import Image

from egarsa import pipeline
from egarsa.errors import InputError, Stopped
from egarsa.imagery.online import service
from tests.support.samples import bearing_of, compass_panorama, place, write_roads
from tests.support.servers import Reply
from tests.support.site import egarsa

BLACK = Image.new("RGB", (96, 64))


def test_near_along_and_recent(site, panoramax):
    add = panoramax.add
    add(25, year=2016), add(75, heading=140), add(125, heading=0), add(160), add(249), add(225, 30)
    wanted = [add(40, year=2025), add(85, heading=270), add(140), add(176), add(220), None]
    site.audit("panoramax")
    assert site.column("frames", "image_id") == wanted


def test_the_oldest_date_holds_for_old_and_undated_photos(site, panoramax):
    panoramax.add(25, year=2019), panoramax.add(75, bare=True), panoramax.add(125, year=2022)
    site.audit("panoramax", choice={"since": "2022-03"})
    assert site.column("frames", "status")[:3] == ["no_imagery", "no_imagery", "audited"]
    assert "before 2022-03" in site.column("frames", "reason")[0]
    with pytest.raises(InputError, match="2022-06-30"):
        site.audit("panoramax", choice={"since": "01/02/2022"})


def test_both_directions(site, panoramax, google):
    write_roads(site.roads, [(0, 0), (200, 0)])
    panoramax.add(25, panorama=True, content=compass_panorama(90))
    panoramax.add(75), panoramax.add(76), panoramax.add(80, heading=270), panoramax.add(125), panoramax.add(175)
    google.panoramas = {"A": place(125)}
    site.audit("panoramax,streetview", choice={"both_directions": True})
    frames = site.rows("frames")
    assert [frame["heading"] for frame in frames[:7]] == [90, 270, 90, 270, 90, 270, 90]
    assert [query["heading"] for query in google.billed] == ["270"] and "other way" in frames[7]["reason"]
    assert sorted(round(bearing_of(i), -1) for i in site.server.images if 96 < i.width < 640) == [90, 270]


def test_street_view_is_billed_only_for_the_gaps(site, mapillary, google):
    google.panoramas = {f"P{east}": place(east) for east in range(25, 300, 50)}
    site.photo(25)
    mapillary.add(26), mapillary.add(75), mapillary.add(125, content=BLACK), mapillary.add(175, heading=0)
    sources = [site.photos, "mapillary", "streetview"]
    with pytest.raises(Stopped, match="raise --budget"):
        site.audit(sources, budget=3)
    assert len(google.billed) == 3
    site.audit(sources, budget=1)
    assert site.column("frames", "source") == ["photos", "mapillary", "mapillary", *["streetview"] * 4]
    mapillary.add(275)
    site.audit(sources, reverse=True, budget=0)
    assert sorted(query["pano"] for query in google.billed) == ["P125", "P175", "P225", "P275"]


@pytest.mark.parametrize("name", ["google", "mapillary", "panoramax"])
def test_one_request_in_five_may_fail(site, request, monkeypatch, name):
    stand_in, lock = request.getfixturevalue(name), threading.Lock()
    monkeypatch.setattr(service.Service, "_take_turn", lambda self: 0)
    write_roads(site.roads, [(0, 0), (100_000, 0)])
    pipeline.plan(site.roads, site.output)
    stations = {str(10**15 + i): row["geometry"].coords[0] for i, row in enumerate(site.rows("frames")[:2000]) if i % 7}
    if name == "google":
        stand_in.panoramas, stand_in.pixels = stations, 64
    else:
        from tests.support.catalogues import Picture

        stand_in.pictures = {key: Picture(key, position) for key, position in stations.items()}
    faults = [Reply(b"", 500), Reply(b"", 503), Reply(b"", 429), Reply(b"<html>"), Reply(b"x" * 99, cut_at=9)]
    arrived, tries, sent = Counter(), Counter(), []

    def unreliable(asked):
        with lock:
            # Seeded by the request, so that the order of the threads does not decide which ones fail.
            tries[what := f"{asked.target} {asked.body}"] += 1
            chance = random.Random(f"{what} {tries[what]}")
            if chance.random() < 0.2:
                sent.append(chance.choice(faults))
                return sent[-1]
            arrived[
                asked.query.get("pano") or asked.path.partition("/cdn/")[2] or asked.path.partition("/assets/")[2]
            ] += 1

    stand_in.fault = unreliable
    site.audit(getattr(stand_in, "NAME", "streetview"))
    frames = site.rows("frames")
    assert len(frames) == 2000 and {frame["status"] for frame in frames} == {"audited", "no_imagery"}
    assert [frame["image_id"] for frame in frames] == [str(10**15 + i) if i % 7 else None for i in range(2000)]
    assert {arrived[key] for key in stations} == {1} and len(sent) / tries.total() == pytest.approx(0.2, abs=0.03)


def test_requests_keep_to_the_rate_limit(feedback, monkeypatch):
    monkeypatch.setattr(service.time, "monotonic", lambda: 100.0)
    limited = service.Service("any", 400, feedback)
    assert [limited._take_turn() for _ in range(801)][::400] == pytest.approx([0, 1, 2])


def test_a_plan_shows_coverage_and_cost_and_spends_nothing(site, mapillary, google):
    mapillary.add(25, year=2021), mapillary.add(75)
    google.panoramas = {"A": place(25), "B": place(125)}
    done = egarsa("plan", site.roads, "-o", site.output, "--imagery", "mapillary", "--imagery", "streetview", "--json")
    plan = json.loads(done.stdout)
    assert [
        plan[key] for key in ("length_km", "covered_km", "stations", "to_audit", "to_bill", "most_usd", "least_usd")
    ] == [0.3, 0.2, 6, 3, 1, 0.01, 0]
    assert (plan["years"], plan["oldest"], plan["seconds"]) == ({"2021": 1, "2023": 1, "2024": 1}, "2021-03-01", None)
    assert site.column("segments", "n_images") == [2, 1, 0] and set(site.column("segments", "risk")) == {None}
    assert not (google.billed or mapillary.sent or site.server.requests)


def test_a_plan_keeps_answers_and_knows_the_speed_of_a_model_that_has_run(site):
    write_roads(site.roads, [(0, 0), (600, 0)])
    site.rate(*[0.9] * 9)
    site.audit()
    site.photo(575)
    model = pipeline.ModelOptions("student", server=site.server.url)
    plan = pipeline.plan(site.roads, site.output, site.photos, model)
    assert plan.to_audit == 1 and plan.seconds is not None and site.column("frames", "risk").count("High") == 9
    assert pipeline.plan(site.roads, None, site.photos).seconds is None
    with pytest.raises(InputError, match="would drop 9"):
        pipeline.plan(site.roads, site.output)


def test_a_plan_with_no_imagery_has_pending_frames(site):
    plan = pipeline.plan(site.roads, site.output)
    assert plan.covered_km is None and site.column("frames", "status") == ["pending"] * 6
    assert site.column("frames", "chainage")[-1] == "0+275" and site.column("roads", "unknown_m") == [300]
