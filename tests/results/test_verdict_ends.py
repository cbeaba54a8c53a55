"""A verdict is of the road that was shown, and closes no other, whatever the run or the segments do."""

import pytest

from egarsa import pipeline
from egarsa.results import run_writer
from tests.support.samples import write_roads
from tests.support.surveys import drive


def survey(site, is_high, length=1000, name="photos", **options):
    write_roads(site.roads, [(0, 0), (length, 0)], properties=[{"ref": "A"}])
    site.photos = drive(site, name, 0, 90 + (name != "photos"), is_high)
    return rerun(site, **options)


def rerun(site, **options):
    site.feedback.messages.clear()
    site.audit(road_field="ref", overwrite=True, **options)
    return shown(site)


def shown(site):
    return sorted((round(row["from_m"]), round(row["to_m"]), row["status"]) for row in site.rows("stretches"))


def hidden(site):
    return [message for message in site.feedback.messages if "is not shown" in message]


@pytest.mark.parametrize("is_rerun", [False, True])
@pytest.mark.parametrize("by_segment", [False, True])
def test_a_verdict_before_a_run_has_ended_is_of_the_site_on_the_map(site, monkeypatch, is_rerun, by_segment):
    if is_rerun:
        assert (300, 800, "open") in survey(site, lambda m: 100 < m < 900)
    with monkeypatch.context() as patch:
        patch.setattr(run_writer, "RANKING_PAUSE", 0)
        patch.setattr(run_writer.RunWriter, "finish", lambda *_: None)
        assert survey(site, lambda m: 300 < m < 400, name="new") == [(300, 400, "open")]
    (site_id,) = site.column("stretches", "site_id")
    pipeline.review_site(site.output, "A:1:300" if by_segment else site_id, "dismissed")
    assert shown(site) == rerun(site) == [(300, 400, "dismissed")]
    assert site.column("stretches", "site_id") == [site_id]


def test_a_confirmed_site_is_not_hidden_by_closed_road_beside_it(site):
    survey(site, lambda m: m > 900, length=940)
    pipeline.review_site(site.output, "A:1:900", "confirmed")
    pipeline.review_site(site.output, "A:1:800", "treated")
    assert rerun(site, reverse=True) == [(0, 100, "confirmed"), (100, 200, "treated")] and not hidden(site)
    assert rerun(site, segment_m=200) == [(800, 940, "confirmed")]
    assert site.column("verdicts", "site_id")[1] in hidden(site)[0]
    assert rerun(site) == [(800, 900, "treated"), (900, 940, "confirmed")] and not hidden(site)


def test_a_short_dismissal_does_not_close_a_long_segment(site):
    survey(site, lambda m: 100 < m < 300)
    pipeline.review_site(site.output, "A:1:400", "dismissed")
    assert rerun(site, segment_m=500) == [(0, 500, "open")] and hidden(site)
    site.feedback.messages.clear()
    pipeline.review_site(site.output, site.column("verdicts", "site_id")[0], "treated", feedback=site.feedback)
    assert shown(site) == [(0, 500, "open")] and hidden(site)
    assert rerun(site) == [(100, 300, "open"), (400, 500, "treated")]


def test_a_new_verdict_on_longer_segments_is_of_the_site_as_it_is_shown(site):
    survey(site, lambda m: 300 < m < 400)
    pipeline.review_site(site.output, "A:1:300", "confirmed")
    assert rerun(site, segment_m=500) == [(0, 500, "confirmed")]
    pipeline.review_site(site.output, "A:1:0", "treated")
    assert shown(site) == rerun(site) == [(0, 500, "treated")]
