from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egarsa import pipeline
from egarsa.errors import InputError
from egarsa.results.derived.stretches import _cut
from egarsa.results.store.schema import SegmentRow
from tests.support.samples import GEOD, write_roads


def by_segment(*chances):
    return [chance for chance in chances for _ in range(2)]


def ranked(site):
    return [(row["from_m"], row["to_m"], round(row["score"], 1)) for row in site.rows("stretches")]


def test_a_long_run_is_cut_at_its_worst_and_a_review_changes_it(site):
    write_roads(site.roads, [(0, 0), (1400, 0)])
    site.rate(*by_segment(0.6, 0.6, 0.9, 0.9, 0.8, 0.9, 0.9, 0.7, None, 0.8, 0.2, 0.95, 0.95, 0.2))
    site.audit()
    assert ranked(site) == [(1100, 1300, 95), (200, 700, 88), (900, 1000, 80), (700, 800, 70), (0, 200, 60)]
    assert site.column("segments", "rank") == [5, 5, 2, 2, 2, 2, 2, 4, None, 3, None, 1, 1, None]
    second = site.rows("stretches")[1]
    assert [second[name] for name in ("chainage", "n_frames", "hazards", "advice", "captured")] == [
        "0+200 to 0+700",
        10,
        "Road markings (High)",
        "Advice 4.",
        "2020-01-02",
    ]
    assert GEOD.geometry_length(second["geometry"]) == pytest.approx(500)

    for frame_id in site.column("frames", "frame_id")[8:10]:
        pipeline.review(site.output, frame_id, "Low")
    assert ranked(site) == [(1100, 1300, 95), (500, 800, 83.3), (900, 1000, 80), (0, 400, 75)]
    pipeline.rank(site.output, window_m=200)
    site.audit()
    assert ranked(site)[:3] == [(1100, 1300, 95), (200, 400, 90), (500, 700, 90)]


def test_severe_hazards_break_a_tie_and_thin_evidence_ranks_last(site):
    write_roads(site.roads, [(0, 0), (640, 0)])
    site.rate(*by_segment(0.6, None, (0.6, ["drainage", "intersection"]), None), 0.99, *[None] * 3, 0.98)
    site.audit()
    assert ranked(site) == [(200, 300, 60), (0, 100, 60), (400, 500, 99), (600, 640, 98)]
    assert site.column("stretches", "evidence") == ["well seen"] * 2 + ["thin"] * 2


def test_traffic_weights_the_ranking_and_no_stretch_spans_two_routes(site):
    lines = [[(0, 0), (100, 0)], [(101, 0), (200, 0)], [(200, 0), (300, 0)], [(300, 0), (400, 0)]]
    traffic = [{"ref": ref, "AADT": aadt} for ref, aadt in (("A", 100), ("A", 100), ("B", None), ("C", 5000))]
    write_roads(site.roads, *lines, properties=traffic)
    site.rate(*by_segment(0.9, 0.7, 0.8, 0.6))
    site.audit(road_field="ref")
    assert site.column("stretches", "road") == ["A", "B", "A", "C"]
    pipeline.rank(site.output, weight_field="aadt")
    assert [(row["road"], row["weight"]) for row in site.rows("stretches")] == [
        ("C", 5000),
        ("A", 100),
        ("B", 100),
        ("A", 100),
    ]
    with pytest.raises(InputError, match="ref is 'A'"):
        pipeline.rank(site.output, weight_field="ref")
    write_roads(site.roads, *lines)
    site.audit()
    assert "no longer weighted" in site.feedback.messages[-1] and site.column("stretches", "weight") == [None] * 4


@given(st.lists(st.floats(0, 100), min_size=1, max_size=30), st.sampled_from([50, 200, 250, 500]))
def test_stretches_tile_a_run_within_the_window(scores, window):
    run = [
        SegmentRow(i, from_m=100 * i, to_m=100 * i + 100, score=s, n_frames=2, attributes={"weight": None})
        for i, s in enumerate(scores)
    ]
    parts, size = _cut(run, window), min(len(run), max(1, window // 100))
    assert [segment for part in parts for segment in part] == run and max(map(len, parts)) == size
    assert not any(len(one) < size and len(other) < size for one, other in pairwise(parts))
    best = max(sum(scores[start : start + size]) for start in range(len(run) - size + 1))
    assert max(sum(s.score for s in part) for part in parts if len(part) == size) >= best - 0.1 * size
