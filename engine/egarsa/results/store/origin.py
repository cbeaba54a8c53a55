"""The real road that a site stands for, as it was before the roads changed.

Every later layout is searched from this record, so a site does not drift, and returns when the old roads do.
"""

import json
import math
from dataclasses import dataclass, field

# A site's points are no more than so many metres apart, and at least so many.
LONGEST_STEP_M, FEWEST_POINTS = 20, 3


@dataclass(slots=True)
class Origin:
    # The site is cut into equal steps, and these are their middles. On a one-way road, they follow the traffic.
    points: list[tuple[float, float]]
    step_m: float
    is_one_way: bool = False
    frame_ids: list[str] = field(default_factory=list)
    # The `fid` of the site's verdict when this was recorded, or 0.
    verdict: int = 0
    # Format 3 knew only a site's middle part. The site goes on for so many metres at each end of it.
    beyond_m: float = 0

    @classmethod
    def read(cls, text: str) -> "Origin":
        return cls(*json.loads(text))

    def text(self) -> str:
        return json.dumps([self.points, self.step_m, self.is_one_way, self.frame_ids, self.verdict, self.beyond_m])


def steps(from_m: float, to_m: float) -> tuple[list[float], float]:
    """Returns the chainages of a site's points, and the metres between them."""
    count = max(FEWEST_POINTS, math.ceil((to_m - from_m) / LONGEST_STEP_M))
    step_m = (to_m - from_m) / count
    return [from_m + (number + 0.5) * step_m for number in range(count)], step_m
