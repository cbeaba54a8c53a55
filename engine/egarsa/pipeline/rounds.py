"""Taking an audit's frames in rounds, so that a run that stops early has already found the worst road."""

from collections.abc import Iterator

import numpy as np

from egarsa.domain import Frame, Status
from egarsa.planning.estimate import numbered
from egarsa.planning.frame_order import ROUND_SHARE, coarse_pass, most_promising
from egarsa.results.derived.estimates import read_ratings
from egarsa.results.store.file import ResultsFile

FEWEST_IN_A_ROUND = 8


def rounds(
    file: ResultsFile, frames: list[Frame], failed_before: set[str], least: int, limit: int | None
) -> Iterator[list[Frame]]:
    """Yields the pending frames. Each round is chosen from the answers that the file holds by then.

    A model idles as a round ends, so a round has at least `least` frames, unless a `limit` must be used well.
    """
    frames = [frame for frame in frames if frame.view and frame.status in (Status.PENDING, Status.AUDITED)]
    waiting = {f.frame_id: f for f in frames if f.status is Status.PENDING and f.frame_id not in failed_before}
    retries = [frame for frame in frames if frame.status is Status.PENDING and frame.frame_id in failed_before]
    size = max(round(ROUND_SHARE * len(frames)), least)
    if limit is not None and limit < len(waiting):
        size = max(round(ROUND_SHARE * min(len(frames), 2 * limit)), FEWEST_IN_A_ROUND)
    if waiting:
        stations = [frame.placement.station for frame in frames]
        routes = numbered((station.road, station.route) for station in stations)
        numbers = numbered(station.station_id for station in stations)
        coarse = (frames[index].frame_id for index in coarse_pass(routes, numbers))
        first = [waiting.pop(frame_id) for frame_id in coarse if frame_id in waiting]
        if first and len(first) + len(waiting) <= size:
            first, waiting = first + list(waiting.values()), {}
        yield first
    while waiting:
        with file.transaction():
            ratings = read_ratings(file)
        index = {row.segment_id: place for place, row in enumerate(ratings.rows)}
        left = list(waiting.values())
        chosen = most_promising(ratings.estimate, np.array([index[f.placement.segment_id] for f in left]), size)
        yield [waiting.pop(left[place].frame_id) for place in chosen]
    # These go last, or a run of lasting failures would stop every rerun before anything new.
    yield retries
