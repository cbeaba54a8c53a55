"""Nothing is bought twice, unannounced, or in the place of a free image."""

import pytest

from egarsa import pipeline
from egarsa.errors import Stopped
from tests.support.samples import place, write_roads
from tests.support.servers import Reply


def panoramas(letter, length_m=300):
    return {f"{letter}{east}": place(east) for east in range(25, length_m, 50)}


def test_a_withdrawn_panorama_with_a_review_does_not_displace_its_replacement(site, google):
    google.panoramas, site.server.models = panoramas("P"), [{"id": "student"}, {"id": "better"}]
    site.audit("streetview")
    pipeline.review(site.output, site.column("frames", "frame_id")[2], "Low")
    google.panoramas, better = panoramas("Q"), pipeline.ModelOptions("better", server=site.server.url)
    site.audit("streetview", better, overwrite=True)
    for overwrite in (False, True):
        assert site.audit("streetview", better, overwrite).counts["audited"] == 6
    assert len(site.server.images) == 12


def test_a_plan_counts_what_another_instruction_would_buy_again(site, google):
    def to_bill(prompt):
        model = pipeline.ModelOptions("student", server=site.server.url, prompt=prompt)
        return pipeline.plan(site.roads, site.output, "streetview", model).to_bill

    google.panoramas, prompt = panoramas("P"), site.folder / "prompt.txt"
    prompt.write_text("Audit this road for motorcyclists.")
    site.audit("streetview", pipeline.ModelOptions("student", server=site.server.url, prompt=prompt))
    assert (to_bill(prompt), to_bill(None)) == (0, 6)
    prompt.write_text("Audit this road for children.")
    assert to_bill(prompt) == 6


def test_nothing_is_bought_while_a_free_service_lists_images_and_delivers_none(site, google, panoramax):
    google.panoramas = panoramas("P")
    for east in range(25, 300, 50):
        panoramax.add(east, sequence=str(east))
    panoramax.fault = lambda request: Reply(b"<html>404</html>", 404) if request.path.startswith("/assets") else None
    assert site.audit(["panoramax", "streetview"]).counts["failed"] == 6
    panoramax.fault = lambda request: None
    assert site.audit(["panoramax", "streetview"]).counts["audited"] == 6 and not google.billed


def test_images_that_are_gone_from_a_service_that_is_up_are_replaced(site, google, panoramax):
    write_roads(site.roads, [(0, 0), (1000, 0)])
    google.panoramas = panoramas("P", 1000)
    for east in range(25, 1000, 50):
        for offset in (0, 3):
            panoramax.add(east + offset, content=Reply(b"", 404) if east < 250 else None)
    assert site.audit(["panoramax", "streetview"]).counts["audited"] == 20 and len(google.billed) == 5


def test_a_run_stops_when_it_buys_only_placeholders(site, google):
    write_roads(site.roads, [(0, 0), (5000, 0)])
    google.panoramas = panoramas("P", 5000)
    google.fault = lambda request: google.GREY_CARD if request.path.endswith("/streetview") else None
    with pytest.raises(Stopped, match="placeholder"):
        site.audit("streetview")
    assert len(google.billed) <= 24 + 16


def test_a_placeholder_is_not_kept_in_the_cache(site, google, panoramax):
    panoramax.add(25)
    panoramax.fault = lambda request: google.GREY_CARD if request.path.startswith("/assets") else None
    assert site.audit("panoramax").counts["unusable"] == 1
    panoramax.fault = lambda request: None
    assert site.audit("panoramax", overwrite=True).counts["audited"] == 1
