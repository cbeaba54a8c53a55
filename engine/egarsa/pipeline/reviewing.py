"""Working with a finished results file: its photos, reviews and ranking."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from egarsa.audit.vocabulary import Category, Risk
from egarsa.errors import EgarsaError
from egarsa.feedback import Feedback
from egarsa.results.file import reading, require_ours, writing
from egarsa.results.findings import Row
from egarsa.results.geopackage import GeoPackage
from egarsa.results.held import view_in
from egarsa.results.reviews import add_review, find_frame
from egarsa.results.stretches import rank_stretches, set_ranking

if TYPE_CHECKING:
    from PIL import Image

# Enough for a third of a printed page, at some 20 kB.
SMALL_PIXELS, SMALL_QUALITY = 512, 65
SHOWN_PIXELS = 1024


def review(
    results: str | Path,
    frame_id: str,
    risk: Risk | str,
    hazards: dict[Category, Risk | None] | None = None,
    note: str | None = None,
    reviewer: str | None = None,
    feedback: Feedback | None = None,
) -> Row:
    """Records a verdict, and returns the frame as it now stands. In `hazards`, None is a hazard that is not there."""
    results, feedback = Path(results), feedback or Feedback()
    require_ours(results)
    with writing(results, feedback) as file:
        frame = find_frame(file, frame_id)
        add_review(file, frame, Risk(risk), hazards, note, reviewer)
        feedback.written()
        with file.transaction():
            rank_stretches(file)
        supply_photos(file, results.parent, feedback, frame["segment_id"])
        return find_frame(file, frame_id)


def rank(
    results: str | Path,
    window_m: float | None = None,
    weight_field: str | None = None,
    feedback: Feedback | None = None,
) -> int:
    """Ranks the stretches afresh, and returns their number. The file keeps both settings for later runs and reviews."""
    results = Path(results)
    require_ours(results)
    with writing(results, feedback or Feedback()) as file, file.transaction():
        set_ranking(file, window_m, weight_field)
        rank_stretches(file)
        return file.db.execute("SELECT count(*) FROM stretches").fetchone()[0]


def photos(results: Path, frame_ids: list[str], feedback: Feedback) -> Iterator[tuple[str, bytes | str]]:
    """Each frame as a JPEG, or why it cannot be shown. Where the original is gone, the file's small copy serves."""
    from egarsa.imagery.opening import view_again
    from egarsa.imagery.source import NoFrame
    from egarsa.io.images import as_jpeg

    with reading(results) as file:
        frames = [find_frame(file, frame_id) for frame_id in frame_ids]
        small = [file.rows("SELECT jpeg FROM photos WHERE frame_id = ?", frame_id) for frame_id in frame_ids]
    for frame, kept in zip(frames, small, strict=True):
        try:
            image = view_again(view_in(frame), results.parent, SHOWN_PIXELS, feedback)
            yield frame["frame_id"], as_jpeg(image, SHOWN_PIXELS, 90)
        except (NoFrame, EgarsaError) as fault:
            yield frame["frame_id"], kept[0]["jpeg"] if kept else str(fault)


def small_photo(image: "Image.Image") -> bytes:
    from egarsa.io.images import as_jpeg

    return as_jpeg(image, SMALL_PIXELS, SMALL_QUALITY)


def supply_photos(file: GeoPackage, beside: Path, feedback: Feedback, segment_id: str | None = None) -> None:
    """Gives a photo to High segments that lack one of their worst frame, as after a review, if it can be had."""
    lacking = file.rows(
        "SELECT f.* FROM segments s JOIN frames f USING (frame_id) WHERE s.risk = 'High' AND f.source != 'streetview' "
        "AND coalesce(s.segment_id = ?, TRUE) AND f.frame_id NOT IN (SELECT frame_id FROM photos)",
        segment_id,
    )
    for frame in lacking:
        from egarsa.imagery.opening import view_again
        from egarsa.imagery.source import NoFrame

        with suppress(NoFrame, EgarsaError):
            photo = small_photo(view_again(view_in(frame), beside, SMALL_PIXELS, feedback))
            with file.transaction():
                file.insert("photos", [{"frame_id": frame["frame_id"], "jpeg": photo}])
