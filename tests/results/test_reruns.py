"""Running again into a file, after something has changed."""

import pytest

from egarsa import pipeline
from egarsa.errors import InputError, Stopped
from tests.support.catalogues import graph_error
from tests.support.samples import audit_json, place, write_roads
from tests.support.servers import Reply, StreetView


def test_a_reviewed_frame_outlasts_a_wider_spacing(site):
    site.rate(*[0.2] * 6)
    site.audit()
    pipeline.review(site.output, site.column("frames", "frame_id")[1], "High")
    site.audit(spacing_m=100, overwrite=True)
    assert site.column("segments", "risk") == ["High", "Low", "Low"]


def test_a_review_before_the_audit_hides_none_of_its_hazards(site):
    site.photo(25)
    pipeline.plan(site.roads, site.output, site.photos)
    pipeline.review(site.output, site.column("frames", "frame_id")[0], "High", {"drainage": "Low"})
    site.audit()
    assert [site.rows("segments")[0][name] for name in ("h_drainage", "h_markings")] == ["Low", "High"]


def test_a_plan_for_another_model_bills_again(site, google):
    google.panoramas = {"A": place(25)}
    site.audit("streetview")
    models = (None, *(pipeline.ModelOptions(name, server=site.server.url) for name in ("student", "other")))
    assert [pipeline.plan(site.roads, site.output, "streetview", model).to_bill for model in models] == [0, 0, 1]


def test_frames_that_keep_failing_do_not_hold_up_the_others(site, google):
    write_roads(site.roads, [(0, 0), (5000, 0)])
    google.panoramas, google.pixels = {f"P{east}": place(east) for east in range(25, 5000, 50)}, 64
    site.server.auditor = lambda image: ("Sorry.", None)
    with pytest.raises(Stopped):
        site.audit("streetview")
    failed = {row["image_id"] for row in site.rows("frames") if row["status"] == "failed"}
    site.server.auditor = lambda image: (audit_json(), None)
    google.fault = lambda request: Reply(b"", 400) if request.query.get("pano") in failed else None
    with pytest.raises(Stopped):
        site.audit("streetview")
    assert site.column("frames", "status").count("audited") == 100 - len(failed)


def test_overwrite_with_a_bad_key_drops_nothing(site, google, monkeypatch):
    site.photo(25)
    site.audit()
    monkeypatch.setenv("EGARSA_STREETVIEW_KEY", "mistyped")
    with pytest.raises(Stopped, match="refused"):
        site.audit("streetview", overwrite=True)
    monkeypatch.setenv("EGARSA_STREETVIEW_KEY", "“quoted”")
    with pytest.raises(InputError, match="curly quote"):
        site.audit("streetview", overwrite=True)
    assert len(site.rows("answers")) == 1


def test_overwrite_tries_an_unusable_image_again(site, google):
    google.panoramas = {"A": place(25)}
    google.fail("/streetview", StreetView.GREY_CARD)
    assert [site.audit("streetview", overwrite=again).counts["audited"] for again in (False, False, True)] == [0, 0, 1]


def test_a_moved_folder_keeps_its_answers(site):
    site.photo(35)
    site.audit()
    site.photo(25)
    site.audit(site.photos.rename(site.folder / "moved"))
    assert len(site.server.images) == 1


def test_a_deleted_image_gives_way_to_the_next(site, mapillary):
    deleted, other = mapillary.add(25), mapillary.add(30)
    mapillary.search_is_blind = True
    for where in (lambda request: request.path[1:], lambda request: request.query.get("ids", "")):
        gone = graph_error("Object with ID does not exist", 100, 400)
        mapillary.fault = lambda request, where=where, gone=gone: gone if deleted in where(request) else None
        site.output.unlink(missing_ok=True)
        site.audit("mapillary")
        assert [row["image_id"] for row in site.rows("frames") if row["risk"]] == [other]


def test_a_search_reaches_the_end_of_a_route(site, panoramax):
    write_roads(site.roads, [(0, 0), (290, 0)])
    panoramax.add(280)
    assert site.audit("panoramax", spacing_m=200, segment_m=500).counts["audited"] == 1


def test_a_plans_export_never_replaces_the_roads(site):
    pipeline.plan(site.roads, site.output)
    with pytest.raises(InputError, match="never replaced"):
        pipeline.export(site.output, site.roads, pipeline.Selection(min_risk=None), overwrite=True)


@pytest.mark.parametrize(("said", "recorded"), [("models/Student@main", "student"), ("cheaper", "cheaper")])
def test_an_answer_is_kept_whole_and_under_its_authors_name(site, monkeypatch, said, recorded):
    monkeypatch.setenv("EGARSA_SERVER_KEY", "local")
    text = audit_json(advice="Ask the local authority \ud83d")
    site.server.fail("/completions", Reply({"model": said, "choices": [{"message": {"content": text}}]}))
    site.photo(25)
    site.audit()
    assert [site.rows("segments")[0][name] for name in ("model", "advice")] == [recorded, "Ask the local authority ?"]
