from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from district import trials
from district.truth import District, rated_frames, road_lengths, scores
from egarsa.planning.estimate import HIGH, LOW, MEDIUM, UNKNOWN, Frames, Segments, estimate, fit_process
from egarsa.planning.frame_order import coarse_pass
from egarsa.planning.high_share import high_share
from egarsa.planning.priority import PriorityScale
from egarsa.planning.sites import SiteStatus, Verdict, rank_sites
from egarsa.planning.smoothing import Process, fit, smooth


def roads(*routes, verdicts=()):
    """Each route is a list of its segments' scores. A segment has two frames, or none for None."""
    route = np.repeat(np.arange(len(routes)), list(map(len, routes)))
    from_m = 100.0 * np.concatenate([np.arange(len(own)) for own in routes])
    values = np.array([score for own in routes for score in own], float).repeat(2)
    rated, said = np.flatnonzero(~np.isnan(values)), np.full(len(values), UNKNOWN)
    for frame, level in dict(verdicts).items():
        said[frame] = level
    frames = Frames(rated // 2, values[rated], np.searchsorted([25, 75], values[rated]), said[rated])
    return Segments(route, from_m, from_m + 100, np.full(len(route), 2)), frames


def ranked(*routes, verdicts=(), sites=None, weights=None, window_m=500):
    segments, frames = roads(*routes, verdicts=verdicts)
    risks = np.full(len(segments.route), UNKNOWN)
    np.maximum.at(risks, frames.segment, np.where(frames.verdict == UNKNOWN, frames.level, frames.verdict))
    pooled = estimate(segments, frames, fit_process(segments, frames))
    return rank_sites(
        segments, pooled, risks, np.bincount(frames.segment, minlength=len(risks)), window_m, weights, sites
    )


def spans(ranking, count=None):
    return [(site.start, site.end) for site in ranking.sites[:count]]


@given(st.integers(0, 1000))
def test_the_smoother_equals_a_dense_gaussian_process(seed):
    chance, process = np.random.default_rng(seed), Process(0.7, 0.4, 300, 0.3)
    gaps = np.where(chance.random(12) < 0.2, np.inf, chance.uniform(10, 300, 12))
    gaps[0] = np.inf
    values, noise = chance.normal(size=12), np.where(chance.random(12) < 0.3, np.inf, chance.uniform(0.05, 1, 12))
    along, seen = np.where(np.isinf(gaps), 1e6, gaps).cumsum(), np.isfinite(noise)
    prior = 0.4 * np.exp(-abs(along[:, None] - along) / 300)
    gain = prior[:, seen] @ np.linalg.inv(prior[seen][:, seen] + np.diag(noise[seen]))
    covariance, smoothed = prior - gain @ prior[seen], smooth(process, gaps, values, noise)
    assert smoothed.mean == pytest.approx(0.7 + gain @ (values[seen] - 0.7))
    assert smoothed.variance == pytest.approx(covariance.diagonal())
    assert smoothed.gain[:-1] * smoothed.variance[1:] == pytest.approx(covariance.diagonal(1), abs=1e-9)


def test_the_fit_finds_the_process_that_made_the_data():
    chance, state, values = np.random.default_rng(0), 0.0, []
    for _ in range(8000):
        state = np.exp(-1 / 6) * state + chance.normal(0, (0.5 * (1 - np.exp(-1 / 3))) ** 0.5)
        values.append(1 + state + chance.normal(0, 0.3**0.5, 2))
    found = fit(np.full(8000, 100.0), np.mean(values, axis=1), np.full(8000, 2.0), 2 * np.var(values, axis=1))
    assert (found.mean, found.variance, found.nugget, found.range_m) == pytest.approx((1, 0.5, 0.3, 600), rel=0.2)


def test_the_simulated_model_has_the_papers_quality():
    district = District.draw(0, road_lengths(0, 2000), 400)
    said = district.survey(0).argmax(axis=1)
    assert ((said == HIGH).mean(), (said == district.true_levels).mean()) == pytest.approx((0.56, 0.73), abs=0.02)
    assert (said == LOW).mean() < 0.02 and (district.hazards(0) > 0).sum(axis=1).mean() == pytest.approx(4.2, abs=0.2)


@pytest.mark.parametrize("name", trials.DISTRICTS)
def test_pooling_beats_the_raw_score_and_its_intervals_cover(name):
    runs = [trials.trial(name, seed) for seed in range(24 if name == "400 m" else 6)]
    mean = {key: np.mean([run[key] for run in runs]) for key in runs[0]}
    assert mean["est"] > mean["raw score"] - 0.02 and mean["black spot found"] > 0.6
    assert 0.85 < mean["segment intervals"] < 0.95 and 0.85 < mean["intervals of the share of High"] < 0.95
    if name == "400 m":
        assert mean["sites"] > mean["0.2.0's stretches"] + 0.04 and mean["true risk found by half the frames"] > 0.92


def test_pooling_never_crosses_to_another_route():
    segments, frames = roads([95, 95, 95], [50, 50, 50])
    pooled = estimate(segments, frames, Process(0.8, 0.3, 300, 0.2))
    assert pooled.mean[3] == pytest.approx(pooled.mean[5]) and pooled.mean[0] == pytest.approx(pooled.mean[2])


@given(st.lists(st.floats(1, 99), min_size=3, max_size=60), st.floats(1, 74), st.floats(76, 99))
def test_a_frame_corrected_to_high_counts_no_more_than_one_confirmed_as_high(road, medium, high):
    process, estimates = Process(0.8, 0.3, 300, 0.2), []
    for answer in (medium, high):
        segments, frames = roads(road, [88, 88], verdicts={0: HIGH})
        frames.score[0], frames.level[0] = answer, np.searchsorted([25, 75], answer)
        estimates.append(estimate(segments, frames, process).mean[0])
    # The answer also moves the mean of the High answers a little, which is what a verdict of High stands for.
    assert estimates[0] <= estimates[1] + 1 / (1 + (frames.level == HIGH).sum())


def test_a_review_is_stronger_than_an_answer_and_does_not_make_a_site_extreme():
    district = trials.draw_district("400 m", 0)
    logits = district.survey(0)
    before = trials.ranking_of(district, rated_frames(logits))
    segment = before.sites[len(before.sites) // 3].start
    frame = 2 * segment + scores(logits[2 * segment : 2 * segment + 2]).argmin()
    after = {}
    for level in (LOW, MEDIUM, HIGH):
        verdicts = np.where(np.arange(len(logits)) == frame, level, UNKNOWN)
        after[level] = trials.ranking_of(district, rated_frames(logits, verdicts=verdicts))
    assert after[LOW].est[segment] < after[MEDIUM].est[segment] < before.est[segment] < after[HIGH].est[segment]
    assert after[HIGH].priority[segment] > 1
    assert (after[HIGH].est_high - after[HIGH].est_low)[segment] < (before.est_high - before.est_low)[segment]


def test_priority_is_by_length_and_ties_stay_together():
    estimates = np.arange(100.0, 0, -1)
    assert np.bincount(PriorityScale.of(estimates, np.ones(100)).priority(estimates)).tolist() == [0, 5, 10, 25, 60]
    tied = np.array([90.0] * 8 + [50] * 92)
    assert PriorityScale.of(tied, np.ones(100)).priority(tied).tolist() == [1] * 8 + [2] * 92
    assert PriorityScale.of(estimates[:3], np.array([20, 20, 60])).priority(estimates[:3]).tolist() == [1, 3, 4]
    assert set(ranked([10, 20, 5]).priority) == {4} and not ranked([10, 20, 5]).sites


def test_a_site_begins_and_ends_where_the_risk_does():
    ranking = ranked([60] * 9 + [96] * 3 + [60] * 8 + [None, 90, 90] + [60] * 9)
    assert spans(ranking, 2) == [(9, 12), (21, 23)]
    assert ranking.sites[0].p_top > 0.8 > ranking.sites[1].p_top


def test_two_frames_on_a_stub_do_not_outrank_a_well_seen_half_kilometre():
    ranking = ranked([99.9], [60] * 20 + [90] * 5 + [60] * 20)
    assert spans(ranking, 2) == [(21, 26), (0, 1)] and ranking.sites[1].is_thin


def test_a_weight_of_zero_does_not_bury_a_site_and_traffic_alone_does_not_decide():
    routes = [[97] * 3, [85] * 3, [84] * 3, [76] * 3, *[[60] * 3] * 8]
    ranking = ranked(*routes, weights=np.repeat([0, 100, 900, 1e6, *[500] * 8], 3))
    assert [start // 3 for start, _ in spans(ranking, 4)][:2] == [0, 2]


def test_a_verdict_decides_its_site():
    road = [60] * 9 + [96] * 3 + [60] * 8 + [90, 90] + [60] * 9
    dismissed = ranked(road, sites={(9, 12): Verdict(SiteStatus.DISMISSED)})
    assert spans(dismissed)[0] == (20, 22) and spans(dismissed)[-1] == (9, 12) and set(dismissed.priority[9:12]) == {4}
    confirmed = ranked(road, sites={(2, 4): Verdict(SiteStatus.CONFIRMED, 1)})
    assert (2, 4) in spans(confirmed, 2) and set(confirmed.priority[2:4]) == {1}


@given(
    st.lists(st.lists(st.none() | st.floats(0, 100), min_size=1, max_size=25), min_size=1, max_size=4),
    st.sampled_from([50, 250, 500]),
)
def test_sites_never_overlap_or_leave_their_route_and_hold_all_urgent_or_high_road(routes, window_m):
    ranking, (segments, _) = ranked(*routes, window_m=window_m), roads(*routes)
    flat, covered = [score for route in routes for score in route], []
    for site in ranking.sites:
        covered += range(site.start, site.end)
        assert segments.route[site.start] == segments.route[site.end - 1] and site.end - site.start <= max(
            1, window_m // 100
        )
        assert 0 <= site.est_low <= site.est <= site.est_high <= 100 and 0 <= site.p_top <= 1
    assert len(covered) == len(set(covered)) and all(flat[index] is not None for index in covered)
    assert {i for i, s in enumerate(flat) if s is not None and (s > 75 or ranking.priority[i] < 4)} <= set(covered)


def test_the_share_of_high_is_the_models_share_plus_its_mean_error():
    model_high = np.arange(1000) < 600
    sample = np.arange(0, 1000, 10)
    truth = model_high[sample].copy()
    truth[:15], truth[-5:] = False, True
    found = high_share(model_high, np.ones(1000), sample, truth)
    # The errors have a mean of -0.1 and a sum of squares about it of 19.
    assert (found.share, found.high - found.share) == pytest.approx((0.5, 1.645 * (20 / 101 * 0.009) ** 0.5))
    assert found.more_reviews == 208


def test_the_coarse_pass_reaches_every_route_and_takes_a_quarter():
    routes = np.repeat([0, 1, 2], [64, 1, 3])
    chosen = coarse_pass(routes, np.arange(68))
    assert sorted(chosen) == [*range(1, 64, 4), 64, 66] and sorted(chosen[:6]) == [1, 17, 33, 49, 64, 66]


@pytest.mark.parametrize("name", ["none", "400 m"])
def test_intervals_hold_when_a_run_stops_after_a_few_scattered_frames(name):
    covered = [trials.short_run_coverage(name, seed) for seed in range(200, 212)]
    assert np.mean(covered) > 0.84 and min(covered) > 0.7


def test_with_no_probabilities_a_confirmation_does_not_lift_a_site_over_worse_ones():
    district = District.draw(1, road_lengths(1, 40, 10), 400)
    frames = rated_frames(district.survey(1))
    frames = replace(frames, score=50.0 * frames.level)
    process = fit_process(district.segments, frames)
    before = estimate(district.segments, frames, process).mean
    order = np.argsort(-before)
    for segment in order[20:100:8]:
        verdicts = np.where((frames.segment == segment) & (frames.level == HIGH), HIGH, UNKNOWN)
        after = estimate(district.segments, replace(frames, verdict=verdicts), process).mean
        assert (after > after[segment]).sum() >= 0.6 * (before > before[segment]).sum()
