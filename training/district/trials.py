"""How well the estimate and the ranking do on a simulated district. Tests and `make bench-priority` share these."""

import math
from itertools import groupby

import numpy as np
from scipy.special import softmax

from district.truth import SPACING_M, STATIONS_A_SEGMENT, District, by_segment, rated_frames, road_lengths, scores
from egarsa.planning.estimate import HIGH, UNKNOWN, Frames, Integers, estimate, fit_process
from egarsa.planning.frame_order import ROUND_SHARE, coarse_pass, most_promising
from egarsa.planning.high_share import high_share
from egarsa.planning.review_order import decisive_frames
from egarsa.planning.sites import Ranking, rank_sites
from egarsa.planning.smoothing import Floats, Process

# The range of the true risk in metres, and the longest road in kilometres.
DISTRICTS = {
    "none": (0, 15),
    "150 m": (150, 15),
    "400 m": (400, 15),
    "400 m, short roads": (400, 1),
    "1,200 m": (1200, 15),
}
KM, WINDOW_SEGMENTS = 157, 5


def draw_district(name: str, seed: int) -> District:
    range_m, longest_km = DISTRICTS[name]
    return District.draw(seed, road_lengths(seed, KM, longest_km), range_m)


def ranking_of(district: District, frames: Frames, process: Process | None = None) -> Ranking:
    segments = district.segments
    risks = np.full(len(segments.route), UNKNOWN)
    np.maximum.at(risks, frames.segment, np.where(frames.verdict == UNKNOWN, frames.level, frames.verdict))
    pooled = estimate(segments, frames, process or fit_process(segments, frames))
    return rank_sites(segments, pooled, risks, np.bincount(frames.segment, minlength=len(risks)), window_m=500)


def in_rank_order(ranking: Ranking) -> Integers:
    return np.concatenate([np.arange(site.start, site.end) for site in ranking.sites])


def worst_frame_order(district: District, logits: Floats) -> Integers:
    """The baseline, which is release 0.2.0's rule: runs of High segments, cut at their worst windows, by mean score."""
    score, route = by_segment(scores(logits)), district.segments.route
    is_high = by_segment(logits.argmax(axis=1) == HIGH) > 0
    stretches = []
    for (_, high), members in groupby(range(len(score)), lambda index: (route[index], is_high[index])):
        run = np.array(list(members))
        if not high:
            continue
        owners = np.full(len(run), -1)
        starts = range(max(1, len(run) - WINDOW_SEGMENTS + 1))
        for start in sorted(starts, key=lambda start: -score[run[start : start + WINDOW_SEGMENTS]].mean()):
            if (owners[start : start + WINDOW_SEGMENTS] < 0).all():
                owners[start : start + WINDOW_SEGMENTS] = start
        stretches += np.split(run, np.flatnonzero(np.diff(owners)) + 1)
    return np.concatenate(sorted(stretches, key=lambda stretch: -score[stretch].mean()))


def first_tenth(district: District, order: Integers) -> tuple[float, float]:
    """Returns the share of the truly worst tenth that lies in the first tenth of an order, and its mean true risk."""
    truth = by_segment(district.true_risk)
    tenth = len(truth) // 10
    return float(np.isin(order[:tenth], np.argsort(-truth)[:tenth]).mean()), float(truth[order[:tenth]].mean())


def half_of_the_frames(district: District, logits: Floats) -> Frames:
    stations = np.arange(len(logits))
    audited = coarse_pass(district.road, stations)
    while (room := len(stations) // 2 - len(audited)) > 0:
        frames, left = rated_frames(logits, audited), np.setdiff1d(stations, audited)
        pooled = estimate(district.segments, frames, fit_process(district.segments, frames))
        count = min(room, round(ROUND_SHARE * len(stations)))
        audited = np.append(audited, left[most_promising(pooled, left // STATIONS_A_SEGMENT, count)])
    return rated_frames(logits, audited)


def short_run_coverage(name: str, seed: int, frames: int = 150) -> float:
    """How often the segments' intervals hold the truth, in a run that is stopped after so many frames."""
    district = draw_district(name, seed)
    logits, truth = district.survey(seed), district.mean_scores()
    audited = rated_frames(logits, coarse_pass(district.road, np.arange(len(logits)))[:frames])
    ranking = ranking_of(district, audited)
    return float(((ranking.est_low <= truth) & (truth <= ranking.est_high))[np.unique(audited.segment)].mean())


def black_spot_is_found(name: str, seed: int) -> bool:
    """The longest road is made safe, but for 100 m in its middle. That must be a site of priority 1 or 2 by itself."""
    district = draw_district(name, seed)
    road = np.flatnonzero(district.road == np.bincount(district.road).argmax())
    spot = road[len(road) // 2] // STATIONS_A_SEGMENT
    district.true_risk[road] = -1.5
    district.true_risk[STATIONS_A_SEGMENT * spot : STATIONS_A_SEGMENT * (spot + 1)] = 3
    ranking = ranking_of(district, rated_frames(district.survey(seed)))
    return any(site.start <= spot < site.end <= site.start + 2 and site.priority <= 2 for site in ranking.sites)


def trial(name: str, seed: int) -> dict[str, float]:
    district = draw_district(name, seed)
    logits = district.survey(seed)
    ranking, truth = ranking_of(district, rated_frames(logits)), district.mean_scores()
    found, risk = first_tenth(district, in_rank_order(ranking))
    half_found, half_risk = first_tenth(
        district, in_rank_order(ranking_of(district, half_of_the_frames(district, logits)))
    )
    urgent = [site for site in ranking.sites if site.priority <= 3]
    site_truth = np.array([truth[site.start : site.end].mean() for site in urgent])
    return {
        "0.2.0's stretches": first_tenth(district, worst_frame_order(district, logits))[0],
        "raw score": first_tenth(district, np.argsort(-by_segment(scores(logits))))[0],
        "est": first_tenth(district, np.argsort(-ranking.est))[0],
        "sites": found,
        "sites from half the frames": half_found,
        "true risk found by half the frames": half_risk / risk,
        "segment intervals": float(((ranking.est_low <= truth) & (truth <= ranking.est_high)).mean()),
        "segment intervals after 150 frames": short_run_coverage(name, seed),
        "site intervals": float(
            np.mean([s.est_low <= t <= s.est_high for s, t in zip(urgent, site_truth, strict=True)])
        ),
        "intervals of the share of High": _share_coverage(district, logits, seed),
        "black spot found": black_spot_is_found(name, seed),
    }


def _share_coverage(district: District, logits: Floats, seed: int, samples: int = 200) -> float:
    chance, truly_high = np.random.default_rng([seed, 6]), district.true_levels == HIGH
    covered = 0
    for _ in range(samples):
        sample = chance.choice(len(logits), 100, replace=False)
        found = high_share(logits.argmax(axis=1) == HIGH, np.ones(len(logits)), sample, truly_high[sample])
        covered += found.low <= truly_high.mean() <= found.high
    return covered / samples


def review_trial(seed: int, reviews: int = 100, at_a_time: int = 20) -> dict[str, float]:
    """Sets the queue beside 0.2.0's, by the road in the first 20 sites that is truly in the worst tenth."""
    district = draw_district("400 m", seed)
    logits, truth = district.survey(seed), by_segment(district.true_risk)
    worst = truth >= np.quantile(truth, 0.9)
    random = np.random.default_rng([seed, 7]).permutation(len(logits))[: reviews // 3]
    chances = np.sort(softmax(logits, axis=1))
    # Reviews do not change the fit.
    process = fit_process(district.segments, rated_frames(logits))

    def reviewed(stations: Integers) -> Frames:
        verdicts = np.full(len(logits), UNKNOWN)
        verdicts[stations] = district.true_levels[stations]
        return rated_frames(logits, verdicts=verdicts)

    def found(stations: Integers) -> np.ndarray:
        sites = ranking_of(district, reviewed(stations), process).sites[:20]
        return np.concatenate([worst[site.start : site.end] for site in sites])

    asked = random
    for _ in range(math.ceil((reviews - len(random)) / at_a_time)):
        frames, site_of = reviewed(asked), np.full(len(truth), -1)
        for number, site in enumerate(ranking_of(district, frames, process).sites):
            site_of[site.start : site.end] = number
        pooled = estimate(district.segments, frames, process)
        asked = np.append(asked, decisive_frames(pooled, frames, site_of, 20)[: min(at_a_time, reviews - len(asked))])
    # Release 0.2.0 asked about the frames of which the model was least sure.
    unsure = np.argsort(chances[:, -1] - chances[:, -2])[: reviews - len(random)]
    old, new = found(np.append(random, unsure)), found(asked)
    segment_m = STATIONS_A_SEGMENT * SPACING_M
    return {
        "metres with 0.2.0's queue": segment_m * old.sum(),
        "more metres with the queue": segment_m * (new.sum() - old.sum()),
        "share with 0.2.0's queue": old.mean(),
        "higher share with the queue": new.mean() - old.mean(),
    }
