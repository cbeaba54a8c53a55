"""People's verdicts on frames, which frames to ask them about, and how often they agree with the model."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest

from egarsa.audit.vocabulary import Category, Risk, counting_rule
from egarsa.errors import InputError
from egarsa.results.fields import HAZARD_FIELDS, NOT_SEEN
from egarsa.results.findings import HAZARDS, Row, refresh_frames, refresh_segments
from egarsa.results.geopackage import GeoPackage
from egarsa.results.writer import now, user_name

# The model is unsure when its likeliest level leads the next by less than this.
UNSURE_MARGIN = 0.2
# In the queue, so many doubtful frames come before each random one.
DOUBTFUL_IN_A_ROW = 2
MAX_NOTE = 10_000
UNSURE, CONTRADICTORY, RANDOM = "unsure", "contradictory", "random"


@dataclass(frozen=True)
class Agreement:
    """On the risk level, in the random sample alone: doubtful frames would understate it."""

    agreed: int
    reviewed: int

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%."""
        if not self.reviewed:
            return 0.0, 1.0
        spread = 1.96 * math.sqrt(self.agreed * (1 - self.agreed / self.reviewed) + 1.96**2 / 4)
        low, high = ((self.agreed + 1.96**2 / 2 + sign * spread) / (self.reviewed + 1.96**2) for sign in (-1, 1))
        return max(0.0, low), min(1.0, high)


def find_frame(file: GeoPackage, frame_id: str) -> Row:
    for frame in file.rows("SELECT * FROM frames WHERE frame_id = ?", frame_id.strip()):
        if not frame["image_id"]:
            raise InputError(f"The frame {frame_id} is a station with no image.")
        return frame
    raise InputError(f"There is no frame {frame_id}. Give a frame_id from the frames layer.")


def add_review(
    file: GeoPackage,
    frame: Row,
    risk: Risk,
    hazards: dict[Category, Risk | None] | None,
    note: str | None,
    reviewer: str | None,
) -> None:
    """With `hazards`, the verdict covers all twelve: those that it leaves out are confirmed as they stand, if known."""
    if note and len(note) > MAX_NOTE:
        raise InputError(f"A note has at most {MAX_NOTE:,} characters, and this one has {len(note):,}.")
    review = {"user": reviewer or user_name(), "reviewed": now(), "risk": risk, "note": note, "sampled": 0}
    review |= {name: frame[name] for name in ("frame_id", "model_risk")}
    if hazards is not None:
        review |= {name: frame[name] for name in HAZARDS}
        review |= {HAZARD_FIELDS[category]: severity or NOT_SEEN for category, severity in hazards.items()}
    with file.transaction():
        file.insert("reviews", [review])
        refresh_segments(file, refresh_frames(file, [frame["frame_id"]]))
        # Ids are hashes, so their order is random. The sample is as far as that order has been reviewed without a
        # gap, whatever brought each frame to the reviewer. The mark stays when a later run adds frames in between.
        file.db.execute(
            "UPDATE reviews SET sampled = 1 WHERE frame_id < coalesce("
            "(SELECT min(frame_id) FROM frames WHERE status = 'audited' AND review IS NULL), 'z')"
        )


def agreement(file: GeoPackage) -> Agreement:
    agreed, reviewed = file.db.execute(
        "SELECT total(risk = model_risk), count(*) FROM frames "
        "WHERE status = 'audited' AND frame_id IN (SELECT frame_id FROM reviews WHERE sampled)"
    ).fetchone()
    return Agreement(int(agreed), reviewed)


def queue(file: GeoPackage, length: int) -> list[tuple[str, str]]:
    """Frames to review, each with why."""
    frames = file.rows(
        "SELECT frame_id, model_risk, p_low, p_medium, p_high FROM frames "
        "WHERE status = 'audited' AND review IS NULL ORDER BY frame_id"
    )
    severe = defaultdict(list)
    for (frame_id,) in file.db.execute("SELECT frame_id FROM hazards WHERE severity = 'High'"):
        severe[frame_id].append(Risk.HIGH)
    doubts = []
    for frame in frames:
        *_, second, first = sorted(frame[name] or 0 for name in ("p_low", "p_medium", "p_high"))
        if abs(Risk(frame["model_risk"]).rank - counting_rule(severe[frame["frame_id"]]).rank) == 2:
            doubts.append((-1, frame["frame_id"], CONTRADICTORY))
        elif first and first - second < UNSURE_MARGIN:
            doubts.append((first - second, frame["frame_id"], UNSURE))
    doubtful = iter([(frame_id, why) for _, frame_id, why in sorted(doubts)])
    mixed = [
        entry
        for turn in zip_longest(*[doubtful] * DOUBTFUL_IN_A_ROW, [(frame["frame_id"], RANDOM) for frame in frames])
        for entry in turn
        if entry
    ]
    # The mix goes on from where the reviewer is, or a queue that is asked for after each review would never reach
    # a random frame.
    (done,) = file.db.execute("SELECT count(DISTINCT frame_id) FROM reviews").fetchone()
    if doubts and done % (DOUBTFUL_IN_A_ROW + 1) == DOUBTFUL_IN_A_ROW:
        mixed.insert(0, (frames[0]["frame_id"], RANDOM))
    first_reasons: dict[str, str] = {}
    for frame_id, why in mixed:
        first_reasons.setdefault(frame_id, why)
    return list(first_reasons.items())[:length]
