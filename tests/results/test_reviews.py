import json

import pytest

from egarsa import pipeline
from egarsa.errors import InputError
from egarsa.planning.agreement import Agreement
from egarsa.results.opening import locked, reading
from egarsa.results.reviews import queue
from tests.support.samples import write_roads
from tests.support.site import egarsa


def pick(row, names):
    return tuple(row[name] for name in names.split())


def test_a_verdict_changes_the_map_and_keeps_the_models_answer(site):
    site.rate(0.9, 0.2, 0.8)
    site.audit()
    first, _, third, gap, *_ = site.column("frames", "frame_id")
    note = "=1+1; 'ভাঙা'"
    with locked(site.output):
        done = egarsa(
            "review",
            site.output,
            first,
            "--risk",
            "medium",
            "--hazard",
            "drainage=High",
            "--hazard",
            "h_markings=none",
            "--note",
            note,
        )
    assert done.returncode == 0, done.stderr
    pipeline.review(site.output, third, "High")
    frames = site.rows("frames")
    assert pick(frames[0], "risk model_risk score review h_drainage h_markings note") == (
        "Medium",
        "High",
        50,
        "corrected",
        "High",
        "Not seen",
        note,
    )
    assert pick(frames[2], "score review h_markings") == (pytest.approx(80), "confirmed", "High")
    assert pick(site.rows("segments")[0], "risk score n_high n_reviewed h_drainage") == (
        "Medium",
        pytest.approx(35),
        0,
        1,
        "High",
    )
    assert (
        pick(site.rows("roads")[0], "high_m medium_m") == (100, 100)
        and site.column("hazards", "category")[0] == "road_markings"
    )

    pipeline.review(site.output, first, "High")
    assert pick(site.rows("frames")[0], "score h_drainage note") == (pytest.approx(90), "High", note)
    for frame_id, cause in ((gap, "no image"), ("x' OR 1=1", "no frame")):
        with pytest.raises(InputError, match=cause):
            pipeline.review(site.output, frame_id, "Low")
    assert egarsa("review", site.output, first, "--risk", "Severe").returncode == 2 and len(site.rows("reviews")) == 3


def test_reviews_survive_every_rerun_and_one_made_during_a_run(site):
    site.rate(0.9, 0.9, 0.2)
    site.audit()
    first, second, *_ = site.column("frames", "frame_id")
    pipeline.review(site.output, first, "Low")
    site.server.models = [{"id": "other"}]
    site.feedback.written = lambda: len(site.rows("reviews")) == 1 and pipeline.review(site.output, second, "Medium")
    site.audit(model=pipeline.ModelOptions("other", server=site.server.url), overwrite=True, spacing_m=20, reverse=True)
    risks = {frame["frame_id"]: pick(frame, "risk model_risk") for frame in site.rows("frames")}
    assert (risks[first], risks[second]) == (("Low", "High"), ("Medium", "High"))


def test_a_frame_that_a_review_makes_high_gets_its_photo(site):
    site.rate(0.2, None, 0.7, 0.9)
    site.audit()
    frames = site.column("frames", "frame_id")
    assert site.column("photos", "frame_id") == [frames[3]]
    pipeline.review(site.output, frames[0], "High")
    assert site.column("photos", "frame_id") == [frames[3], frames[0]]


def test_the_queue_mixes_doubt_with_chance_and_only_chance_is_scored(site):
    write_roads(site.roads, [(0, 0), (1500, 0)])
    sure = (0.95, ["drainage", "intersection"])
    site.rate((0.95, []), 0.52, 0.55, 0.58, *[sure] * 26)
    site.audit()
    ids = site.column("frames", "frame_id")
    listed = json.loads(egarsa("queue", site.output, "--json").stdout)["queue"]
    assert listed[:3] == [[ids[0], "contradictory"], [ids[1], "unsure"], [min(ids), "random"]]

    for _ in range(9):
        with reading(site.output) as file:
            ((frame_id, _),) = queue(file, 1)
        pipeline.review(site.output, frame_id, "Low" if frame_id in ids[:4] else "High")
    reviewed = set(site.column("reviews", "frame_id"))
    sample = [frame_id for frame_id in ids if frame_id < min(set(ids) - reviewed)]
    figures = pipeline.summary(site.output)
    assert (figures.agreed, figures.sampled) == (len(set(sample) - set(ids[:4])), len(sample))
    assert 5 <= len(sample) < 9 and Agreement(8, 10).interval == pytest.approx((0.490, 0.943), abs=0.001)
