"""People's verdicts on frames, and which frames to ask them about."""

from collections import Counter
from itertools import takewhile, zip_longest

import numpy as np

from egarsa.audit.vocabulary import CATEGORIES, NOT_SEEN, Category, Risk, counting_rule
from egarsa.domain import Status
from egarsa.errors import InputError
from egarsa.planning.review_order import decisive_frames
from egarsa.results.derived.estimates import read_ratings
from egarsa.results.derived.refresh import refresh
from egarsa.results.run_writer import now, user_name
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import FrameRow, HazardRow, ReviewRow

# The model is unsure when its likeliest level leads the next by less than this.
UNSURE_MARGIN = 0.2
# In the queue, so many doubtful frames come before each random one.
DOUBTFUL_IN_A_ROW = 2
# Without a budget, so many sites stand for those that will be funded.
FIRST_SITES = 20
MAX_NOTE = 10_000
FUNDING, UNSURE, CONTRADICTORY, RANDOM = "funding", "unsure", "contradictory", "random"


def find_frame(file: ResultsFile, frame_id: str) -> FrameRow:
    frame = file.row(FrameRow, frame_id=frame_id.strip())
    if not frame:
        raise InputError(f"There is no frame {frame_id}. Give a frame_id from the frames layer.")
    if not frame.image_id:
        raise InputError(f"The frame {frame_id} is a station with no image.")
    return frame


def add_review(
    file: ResultsFile,
    frame: FrameRow,
    risk: Risk,
    hazards: dict[Category, Risk | None] | None,
    note: str | None,
    reviewer: str | None,
) -> None:
    """With `hazards`, the verdict covers all twelve: those that it leaves out are confirmed as they stand, if known."""
    check_note(note)
    review = ReviewRow(frame_id=frame.frame_id, model_risk=frame.model_risk, risk=risk, note=note)
    review.user, review.reviewed = reviewer or user_name(), now()
    if hazards is not None:
        verdicts = {category: severity or NOT_SEEN for category, severity in hazards.items()}
        review.severities = tuple(map(verdicts.get, CATEGORIES, frame.severities))
    file.add(review)


def check_note(note: str | None) -> None:
    if note and len(note) > MAX_NOTE:
        raise InputError(f"A note has at most {MAX_NOTE:,} characters, and this one has {len(note):,}.")


def remove_last_review(file: ResultsFile, frame: FrameRow) -> None:
    if not (reviews := file.column(ReviewRow, "fid", frame_id=frame.frame_id)):
        raise InputError(f"The frame {frame.frame_id} has no review to take back.")
    file.delete(ReviewRow, fid=reviews[-1])


def follow_reviews(file: ResultsFile, frame_ids: list[str]) -> None:
    """Brings these frames and their segments up to date. The ranking is left due."""
    refresh(file, frame_ids, ranking=False)
    file.change(ReviewRow, {"sampled": 0}, sampled=1)
    file.change(ReviewRow, {"sampled": 1}, frame_id=random_sample(file))


def random_sample(file: ResultsFile) -> list[str]:
    """Ids are hashes, so their order is random. The sample is as far as that order has been reviewed without a gap."""
    reviewed = set(file.column(ReviewRow, "frame_id"))
    return list(takewhile(reviewed.__contains__, sorted(file.column(FrameRow, "frame_id", status=Status.AUDITED))))


def queue(file: ResultsFile, length: int, funded: int = FIRST_SITES) -> list[tuple[str, str]]:
    """Returns frames to review, each with the reason. The first `funded` sites are taken to be funded."""
    names = ["frame_id", "model_risk", "p_low", "p_medium", "p_high"]
    frames = sorted(file.values(FrameRow, names, status=Status.AUDITED, review=None))
    severe = Counter(file.column(HazardRow, "frame_id", severity=Risk.HIGH))
    doubts = []
    for frame_id, model_risk, *chances in frames:
        *_, second, first = sorted(chance or 0 for chance in chances)
        if abs(Risk(model_risk).rank - counting_rule([Risk.HIGH] * severe[frame_id]).rank) == 2:
            doubts.append((-1, frame_id, CONTRADICTORY))
        elif first and first - second < UNSURE_MARGIN:
            doubts.append((first - second, frame_id, UNSURE))
    ratings = read_ratings(file)
    site_of = np.array([(segment.rank or 0) - 1 for segment in ratings.rows])
    decisive = [
        (ratings.frame_ids[i], FUNDING) for i in decisive_frames(ratings.estimate, ratings.frames, site_of, funded)
    ]
    doubtful = iter(decisive + [(frame_id, why) for _, frame_id, why in sorted(doubts)])
    mixed = [
        entry
        for turn in zip_longest(*[doubtful] * DOUBTFUL_IN_A_ROW, [(frame[0], RANDOM) for frame in frames])
        for entry in turn
        if entry
    ]
    # The mix goes on from where the reviewer is, or a queue that is asked for after each review would never reach
    # a random frame.
    done = len(set(file.column(ReviewRow, "frame_id")))
    if (doubts or decisive) and done % (DOUBTFUL_IN_A_ROW + 1) == DOUBTFUL_IN_A_ROW:
        mixed.insert(0, (frames[0][0], RANDOM))
    first_reasons: dict[str, str] = {}
    for frame_id, why in mixed:
        first_reasons.setdefault(frame_id, why)
    return list(first_reasons.items())[:length]
