"""Working with a finished results file: its photos, reviews and ranking."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

from egarsa.audit.vocabulary import Category, Risk
from egarsa.errors import EgarsaError, InputError
from egarsa.feedback import Feedback
from egarsa.imagery.registry import PHOTOS, VIDEO, may_be_stored
from egarsa.io.digest import file_digest
from egarsa.results.derived.refresh import refresh_ranking
from egarsa.results.derived.weights import set_ranking
from egarsa.results.earlier_runs import views_of
from egarsa.results.moved import record_present_folder
from egarsa.results.opening import reading, writing
from egarsa.results.reviews import add_review, find_frame, follow_reviews, remove_last_review
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import FrameRow, PhotoRow, SegmentRow, StretchRow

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
) -> FrameRow:
    """Records a person's verdict on a frame, and brings the map up to date.

    Args:
        results: The GeoPackage that an audit wrote.
        frame_id: The frame's id, from the frames layer.
        risk: "Low", "Medium" or "High".
        hazards: The right severity of each hazard that the model got wrong, or None for one that is not there. A
            dictionary, even an empty one, confirms all the others. Without it, the verdict is on the risk alone.
        note: The reviewer's words, at most 10,000 characters.
        reviewer: The reviewer's name. The default is the user's.
        feedback: Receives messages.

    Returns:
        The frame as it now stands.
    """
    results, feedback = Path(results), feedback or Feedback()
    with writing(results, feedback) as file:
        frame = find_frame(file, frame_id)
        with file.transaction():
            add_review(file, frame, Risk(risk), hazards, note, reviewer)
            follow_reviews(file, [frame.frame_id])
        feedback.written()
        with file.transaction():
            refresh_ranking(file)
        supply_photos(file, results.parent, feedback, segment_id=frame.segment_id)
        return find_frame(file, frame_id)


def undo_review(results: str | Path, frame_id: str, feedback: Feedback | None = None) -> FrameRow:
    """Takes back the last review of a frame, and returns the frame as it then stands.

    Args:
        results: The GeoPackage that an audit wrote.
        frame_id: The frame's id, from the frames layer.
        feedback: Receives messages.
    """
    with writing(Path(results), feedback or Feedback()) as file, file.transaction():
        frame = find_frame(file, frame_id)
        remove_last_review(file, frame)
        follow_reviews(file, [frame.frame_id])
        refresh_ranking(file)
        return find_frame(file, frame_id)


def rank(
    results: str | Path,
    window_m: float | None = None,
    weight_field: str | None = None,
    feedback: Feedback | None = None,
) -> int:
    """Ranks the sites afresh. The file keeps both settings for later runs and reviews.

    Args:
        results: The GeoPackage that an audit wrote.
        window_m: The most metres in a stretch. None keeps the file's setting, which is 500 at first.
        weight_field: A numeric field of the roads, such as traffic. None keeps the setting, and "" takes it off.
        feedback: Receives messages.

    Returns:
        The number of stretches.
    """
    with writing(Path(results), feedback or Feedback()) as file, file.transaction():
        set_ranking(file, window_m, weight_field)
        refresh_ranking(file)
        return len(file.column(StretchRow, "fid"))


def relink(results: str | Path, folder: str | Path, feedback: Feedback | None = None) -> int:
    """Finds an audit's own photos and videos in another folder, by name and content. Returns how many frames it found.

    Args:
        results: The GeoPackage that an audit wrote.
        folder: The folder that now holds the files, at any depth.
        feedback: Receives messages.
    """
    from egarsa.imagery.local.photos import pixel_digest

    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder.")
    by_name, content_of, pixels_of = defaultdict(list), cache(file_digest), cache(pixel_digest)
    for path in filter(Path.is_file, Path(folder).resolve().rglob("*")):
        by_name[path.name.lower()].append(path)

    def shows(path: Path, frame: FrameRow) -> bool:
        is_unchanged = content_of(path) == str(frame.image_id).partition("@")[0]
        return is_unchanged or bool(frame.pixels and pixels_of(path) == frame.pixels)

    with writing(Path(results), feedback or Feedback()) as file, file.transaction():
        found = []
        for frame in file.rows(FrameRow, source=(PHOTOS, VIDEO)):
            namesakes = by_name[PureWindowsPath(frame.file or "").name.lower()]
            if path_now := next((path for path in namesakes if shows(path, frame)), None):
                frame.file = str(path_now)
                found.append(frame)
        if found:
            record_present_folder(file)
            file.save(found, ["file"])
    return len(found)


def funded_sites(file: ResultsFile) -> int:
    """Returns the rank of the last site that the stored budget funds, or 0."""
    if (budget := file.settings().budget) is None:
        return 0
    from egarsa.pipeline.works_lists import works_of
    from egarsa.results.rates import stored_rates

    works = works_of(file, file.rows(SegmentRow), stored_rates(file), budget)
    return max((row["rank"] for row in works.table.rows if row["funded"] == "yes"), default=0)


def photos(results: Path, frame_ids: list[str], feedback: Feedback) -> Iterator[tuple[str, bytes | str]]:
    """Each frame as a JPEG, or why it cannot be shown. Where the original is gone, the file's small copy serves."""
    from egarsa.imagery.opening import view_again
    from egarsa.imagery.source import NoFrame
    from egarsa.io.images import as_jpeg

    with reading(results) as file:
        views = views_of(file, [find_frame(file, frame_id) for frame_id in frame_ids])
        small = dict(file.values(PhotoRow, ["frame_id", "jpeg"], frame_id=frame_ids))
    for view in views:
        try:
            yield view.frame_id, as_jpeg(view_again(view, results.parent, SHOWN_PIXELS, feedback), SHOWN_PIXELS, 90)
        except (NoFrame, EgarsaError) as fault:
            yield view.frame_id, small.get(view.frame_id, str(fault))


def small_photo(image: "Image.Image") -> bytes:
    from egarsa.io.images import as_jpeg

    return as_jpeg(image, SMALL_PIXELS, SMALL_QUALITY)


def supply_photos(file: ResultsFile, beside: Path, feedback: Feedback, **segments: str) -> None:
    """Fetches the worst frame of each High segment and urgent site that lacks its photo, as after a review."""
    worst = file.column(SegmentRow, "frame_id", risk=Risk.HIGH, **segments)
    if not segments:
        worst += file.column(StretchRow, "frame_id", priority=[1, 2])
    lacking = file.rows(FrameRow, frame_id=set(worst) - set(file.column(PhotoRow, "frame_id", frame_id=worst)))
    for view in views_of(file, [frame for frame in lacking if may_be_stored(frame.source)]):
        from egarsa.imagery.opening import view_again
        from egarsa.imagery.source import NoFrame

        with suppress(NoFrame, EgarsaError):
            photo = small_photo(view_again(view, beside, SMALL_PIXELS, feedback))
            with file.transaction():
                file.add(PhotoRow(frame_id=view.frame_id, jpeg=photo))
