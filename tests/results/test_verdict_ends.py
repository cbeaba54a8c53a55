"""A verdict is of the road that was shown, and closes no other, whatever the run or the segments do."""

import pytest
import shapely

from egarsa import pipeline
from egarsa.errors import InputError, SiteMoved
from egarsa.results import run_writer
from tests.support.samples import place, write_roads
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


def test_segments_on_which_a_verdict_would_close_much_other_road_are_refused(site):
    survey(site, lambda m: 100 < m < 300)
    pipeline.review_site(site.output, "A:1:400", "dismissed")
    before = {name: site.rows(name) for name in ("segments", "stretches", "sites", "answers", "runs")}
    with pytest.raises(InputError, match=f"too long .* {site.column('verdicts', 'site_id')[0]}"):
        rerun(site, segment_m=500)
    assert before == {name: site.rows(name) for name in before}
    assert (400, 600, "dismissed") in rerun(site, segment_m=200)


def test_a_site_that_is_closed_on_long_segments_does_not_stop_their_rerun(site):
    survey(site, lambda m: 300 < m < 400)
    pipeline.review_site(site.output, "A:1:300", "confirmed")
    assert rerun(site, segment_m=500) == [(0, 500, "confirmed")]
    pipeline.review_site(site.output, "A:1:0", "treated")
    assert shown(site) == rerun(site, segment_m=500) == [(0, 500, "treated")]


def sheet(site, *rows):
    """Each row has a site, a verdict, a date and the ends of the site's line."""
    lines = [f'{",".join(row[:3])},"{shapely.LineString(map(place, row[3:])).wkt}"' for row in rows]
    (site.folder / "field.csv").write_text("\n".join(["site_id,verdict,date,site_line", *lines]))
    return site.folder / "field.csv"


def test_a_visit_to_a_small_part_of_a_segment_does_not_close_it(site):
    survey(site, lambda m: 300 < m < 400, segment_m=500)
    visit = sheet(site, (site.column("stretches", "site_id")[0], "dismissed", "", 300, 400))
    assert "small part of a segment" in pipeline.import_verdicts(site.output, visit).unmatched[0]
    assert shown(site) == [(0, 500, "open")]
    rerun(site)
    assert pipeline.import_verdicts(site.output, visit).added and shown(site) == [(300, 400, "dismissed")]


def test_a_confirmation_that_later_works_cover_does_not_return_on_other_segments(site):
    survey(site, lambda m: 400 < m < 600)
    pipeline.review_site(site.output, "A:1:300", "confirmed", "2026-02-01")
    site_id = next(row["site_id"] for row in site.rows("stretches") if row["status"] == "open")
    pipeline.import_verdicts(site.output, sheet(site, (site_id, "treated", "", 300, 700)))
    assert shown(site) == [(300, 700, "treated")]
    assert rerun(site, segment_m=350) == [(350, 700, "treated")] and not hidden(site)


def test_a_verdict_is_refused_once_if_answers_that_the_map_lacked_move_the_site(site, monkeypatch):
    survey(site, lambda m: 300 < m < 500)
    (site_id,) = site.column("stretches", "site_id")
    frames = [row["frame_id"] for row in site.rows("frames") if 400 < row["chain_m"] < 500]
    with monkeypatch.context() as patch:
        patch.setattr("egarsa.pipeline.field_verdicts.refresh_if_due", lambda _: None)
        (site.folder / "risks.csv").write_text("frame_id,verdict\n" + "".join(f"{own},Low\n" for own in frames))
        pipeline.import_verdicts(site.output, site.folder / "risks.csv")
    assert shown(site) == [(300, 500, "open")]
    with pytest.raises(InputError, match=r"now 0\+300 to 0\+400"):
        pipeline.review_site(site.output, site_id, "dismissed")
    assert shown(site) == [(300, 400, "open")]
    assert pipeline.review_site(site.output, site_id, "dismissed") == "dismissed"


def test_a_closed_site_keeps_a_shared_segment_if_its_confirmed_neighbour_has_another(site):
    survey(site, lambda m: m > 900, length=940)
    pipeline.review_site(site.output, "A:1:800", "confirmed")
    pipeline.review_site(site.output, "A:1:900", "confirmed")
    rerun(site, reverse=True)
    pipeline.review_site(site.output, "A:1:0", "treated")
    assert shown(site) == [(0, 100, "treated"), (100, 200, "confirmed")]


def test_a_verdict_holds_on_very_short_segments(site):
    survey(site, lambda m: 300 < m < 400)
    pipeline.review_site(site.output, "A:1:300", "treated")
    assert (300, 400, "treated") in rerun(site, segment_m=10, spacing_m=10) and not hidden(site)


def test_a_short_closed_piece_at_a_road_s_end_does_not_stop_a_run_with_the_same_segment_length(site):
    survey(site, lambda m: m > 800, length=860, segment_m=200)
    pipeline.review_site(site.output, "A:1:800", "dismissed")
    assert rerun(site, segment_m=200, reverse=True) == [(0, 200, "dismissed")]
    assert any("mostly other road" in message for message in site.feedback.messages)


def test_a_closed_site_that_a_confirmed_one_would_hide_is_refused_long_segments_too(site):
    survey(site, lambda m: 100 < m < 200)
    pipeline.review_site(site.output, "A:1:100", "confirmed")
    pipeline.review_site(site.output, "A:1:400", "dismissed")
    with pytest.raises(InputError, match="too long"):
        rerun(site, segment_m=500)


def test_a_second_verdict_moves_neither_its_site_nor_the_neighbour(site):
    survey(site, lambda m: 100 < m < 300)
    pipeline.review_site(site.output, "A:1:100", "confirmed")
    survey(site, lambda m: 300 < m < 500, name="new")
    pipeline.review_site(site.output, "A:1:300", "confirmed")
    assert rerun(site, segment_m=200) == [(0, 400, "confirmed"), (400, 600, "confirmed")]
    pipeline.review_site(site.output, "A:1:400", "treated")
    assert shown(site) == [(0, 400, "confirmed"), (400, 600, "treated")]
    assert rerun(site) == [(100, 300, "confirmed"), (300, 500, "treated")]


def visits(site, *rows):
    assert pipeline.import_verdicts(site.output, sheet(site, *rows)).added == len(rows)


@pytest.fixture
def neighbours(site):
    """A treated site from 100 to 400 m, and a confirmed one from there to 500 m."""
    survey(site, lambda m: 100 < m < 400)
    pipeline.review_site(site.output, "A:1:100", "treated", "2026-03-01")
    pipeline.review_site(site.output, "A:1:400", "confirmed", "2026-02-01")
    return site.column("verdicts", "site_id")


@pytest.mark.parametrize("visited_to_m", [None, 200, 300])
def test_a_second_verdict_does_not_take_back_road_that_a_newer_one_is_of(site, neighbours, visited_to_m):
    visits(site, (neighbours[1], "confirmed", "2026-04-01", 300, 500))
    if visited_to_m:
        visits(site, (neighbours[0], "treated", "2026-05-01", 100, visited_to_m))
    else:
        pipeline.review_site(site.output, neighbours[0], "treated")
    assert shown(site) == rerun(site) == [(100, 300, "treated"), (300, 500, "confirmed")]


@pytest.mark.parametrize(("status", "date"), [("confirmed", "2026-01-01"), ("treated", "2026-03-15")])
def test_a_verdict_that_is_older_than_the_neighbours_leaves_its_site_whole(site, neighbours, status, date):
    visits(site, (neighbours[1], "confirmed", "2026-04-01", 300, 500))
    pipeline.review_site(site.output, neighbours[0], status, date)
    pipeline.undo_site_review(site.output, neighbours[1])
    assert shown(site) == [(100, 400, "treated"), (400, 500, "confirmed")]


@pytest.mark.parametrize("order", [1, -1])
def test_the_later_visit_counts_on_shared_road_whatever_the_order_of_the_rows(site, neighbours, order):
    rows = (neighbours[1], "dismissed", "2026-04-01", 300, 500), (neighbours[0], "confirmed", "2026-05-01", 100, 400)
    visits(site, *rows[::order])
    assert shown(site) == [(100, 400, "confirmed"), (400, 500, "dismissed")]


def test_a_few_closed_metres_do_not_take_a_segment_from_a_confirmed_site(site):
    survey(site, lambda m: 700 < m < 900, length=915)
    pipeline.review_site(site.output, "A:1:800", "confirmed")
    pipeline.review_site(site.output, "A:1:900", "dismissed")
    assert rerun(site, reverse=True) == [(0, 200, "confirmed")] and hidden(site)


def test_long_segments_are_refused_if_a_neighbour_would_push_a_closed_site_onto_other_road(site):
    survey(site, lambda m: 100 < m < 300)
    pipeline.review_site(site.output, "A:1:100", "treated")
    pipeline.review_site(site.output, "A:1:0", "confirmed")
    with pytest.raises(InputError, match="too long"):
        rerun(site, segment_m=250)


def test_a_site_that_already_closes_other_road_may_not_close_more(site):
    survey(site, lambda m: m > 800, length=860, segment_m=200)
    pipeline.review_site(site.output, "A:1:800", "dismissed")
    rerun(site, segment_m=200, reverse=True)
    with pytest.raises(InputError, match="too long"):
        rerun(site, segment_m=1000, reverse=True)


def test_road_that_was_closed_site_by_site_can_have_long_segments(site):
    survey(site, lambda m: False)
    for start in range(0, 400, 100):
        pipeline.review_site(site.output, f"A:1:{start}", "treated")
    assert rerun(site, segment_m=500) == [(0, 500, "treated")]


@pytest.mark.parametrize("by_segment", [False, True])
def test_a_verdict_on_other_ends_than_were_seen_is_refused_every_time(site, by_segment):
    survey(site, lambda m: 300 < m < 500)
    place = "A:1:300" if by_segment else site.column("stretches", "site_id")[0]
    survey(site, lambda m: 300 < m < 600, name="new")
    for _ in range(2):
        with pytest.raises(SiteMoved, match=r"now 0\+300 to 0\+600"):
            pipeline.review_site(site.output, place, "dismissed", chainage="0+300 to 0+500")
    with pytest.raises(SiteMoved, match=r"now 0\+800 to 0\+900"):
        pipeline.review_site(site.output, "A:1:800", "dismissed", chainage="0+700 to 0+900")
    assert not site.rows("verdicts")
    pipeline.review_site(site.output, place, "dismissed", chainage="0+300 to 0+600")
    assert shown(site) == [(300, 600, "dismissed")]


def test_a_site_that_has_left_the_list_takes_a_verdict_on_the_ends_that_were_seen(site):
    survey(site, lambda m: 300 < m < 500)
    (site_id,) = site.column("stretches", "site_id")
    assert survey(site, lambda m: 800 < m < 900, name="new") == [(800, 900, "open")]
    with pytest.raises(SiteMoved):
        pipeline.review_site(site.output, site_id, "confirmed", chainage="0+300 to 0+400")
    pipeline.review_site(site.output, site_id, "confirmed", chainage="0+300 to 0+500")
    assert (300, 500, "confirmed") in shown(site)
