"""The figures of a whole audit. They are stored, so that the dock and the report only have to word them."""

import json
from dataclasses import asdict, dataclass, field

import numpy as np

from egarsa.audit.vocabulary import LEVELS
from egarsa.planning.estimate import HIGH, UNKNOWN
from egarsa.planning.high_share import high_share
from egarsa.planning.priority import LOWEST
from egarsa.results.derived.estimates import Ratings
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import RoadRow, Settings, StretchRow


@dataclass
class Overview:
    length_km: float = 0
    assessed_km: float = 0
    # These are by priority, from 1 on.
    priority_km: list[float] = field(default_factory=list)
    priority_sites: list[int] = field(default_factory=list)
    risk_km: dict[str, float] = field(default_factory=dict)
    # The hazards that are on most of the road.
    common_hazards: list[str] = field(default_factory=list)
    # The frames of the random sample that are reviewed, and on how many of them the reviewer agreed with the model.
    sampled: int = 0
    agreed: int = 0
    # The road that a reviewer would rate High, with its 90% interval. These are None until there is a sample.
    high_km: float | None = None
    high_km_low: float | None = None
    high_km_high: float | None = None
    # How many more random reviews would halve that interval.
    more_reviews: int | None = None


def read_overview(file: ResultsFile) -> Overview:
    return Overview(**json.loads(file.settings().overview))


def clear_overview(file: ResultsFile) -> None:
    overview = Overview(
        round(sum(file.column(RoadRow, "length_m")) / 1000, 6), 0, [0] * LOWEST, [0] * LOWEST, dict.fromkeys(LEVELS, 0)
    )
    file.change(Settings, {"overview": json.dumps(asdict(overview))})


def refresh_overview(file: ResultsFile, ratings: Ratings, stretches: list[StretchRow]) -> None:
    km, priorities = ratings.segments.length_m / 1000, np.array([row.priority or 0 for row in ratings.rows], int)
    risks = np.array([row.risk for row in ratings.rows], object)
    overview = Overview(
        length_km=round(km.sum(), 6),
        assessed_km=round(km[ratings.estimate.rated].sum(), 6),
        priority_km=np.bincount(priorities, km, LOWEST + 1)[1:].round(6).tolist(),
        priority_sites=[sum(s.priority == priority for s in stretches) for priority in range(1, LOWEST + 1)],
        risk_km={level: round(km[risks == level].sum(), 6) for level in LEVELS},
        common_hazards=list(ratings.prevalence.common()),
    )
    _add_random_sample(overview, ratings, json.loads(file.settings().learned_from or "[]"))
    file.change(Settings, {"overview": json.dumps(asdict(overview))})


def _add_random_sample(overview: Overview, ratings: Ratings, learned_from: list[str]) -> None:
    """Ids are hashes, so their order is random. The sample is as far as that order has been reviewed without a gap."""
    answered = np.flatnonzero(ratings.frames.level != UNKNOWN)
    levels, verdicts, owners = (
        a[answered] for a in (ratings.frames.level, ratings.frames.verdict, ratings.frames.segment)
    )
    if (verdicts == UNKNOWN).all():
        return
    frame_ids = np.array(ratings.frame_ids)[answered]
    order = frame_ids.argsort()
    sample = order[np.logical_and.accumulate(verdicts[order] != UNKNOWN)]
    # A head agrees too well with the reviews that it was fitted to.
    sample = sample[~np.isin(frame_ids[sample], learned_from)]
    if not len(sample):
        return
    lengths_m = ratings.segments.length_m[owners] / np.bincount(owners)[owners]
    found = high_share(levels == HIGH, lengths_m, sample, verdicts[sample] == HIGH)
    overview.sampled, overview.agreed = len(sample), int((levels == verdicts)[sample].sum())
    overview.high_km, overview.high_km_low, overview.high_km_high = (
        round(share * lengths_m.sum() / 1000, 3) for share in (found.share, found.low, found.high)
    )
    overview.more_reviews = found.more_reviews
