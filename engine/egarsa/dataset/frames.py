"""A results file's frames as records. Street View's are left out: its terms forbid keeping or training on them."""

from dataclasses import replace
from pathlib import Path

from PIL import Image

from egarsa.audit.vocabulary import LEVELS
from egarsa.dataset.records import REVIEWED, Record, Task, named_from, require_new
from egarsa.domain import STREET_VIEW
from egarsa.errors import InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.imagery.opening import view_again
from egarsa.imagery.source import NoFrame
from egarsa.io.images import as_jpeg
from egarsa.io.jsonl import require_json_lines, write_rows
from egarsa.results.fields import HAZARD_FIELDS
from egarsa.results.file import reading
from egarsa.results.findings import HAZARDS, Row, credit
from egarsa.results.held import view_in

IMAGE_SIZE = 1024
# About a kilometre. Frames in one square share a location, whichever file or road they come from.
SQUARE_DEGREES = 0.01


def usable_frames(results: Path, feedback: Feedback) -> list[Row]:
    with reading(results) as file:
        frames = file.rows("SELECT * FROM frames WHERE image_id IS NOT NULL AND status != 'unusable' ORDER BY fid")
    return _without_street_view(frames, feedback)


def frame_image(frame: Row, results: Path, feedback: Feedback, turn: int = 0) -> Image.Image:
    """`turn` is for panoramas. Raises NoFrame."""
    view = view_in(frame)
    return view_again(replace(view, yaw=(view.yaw or 0) + turn) if turn else view, results.parent, IMAGE_SIZE, feedback)


def keep_image(frame: Row, image: Image.Image, records: Path) -> Path:
    # The id is ours, but the file may come from anyone.
    name = "".join(filter(str.isalnum, frame["frame_id"]))
    path = records.with_name(f"{records.stem}_images") / f"{name}.jpg"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_jpeg(image, IMAGE_SIZE, 95))
    return path


def whereabouts(frame: Row) -> Row:
    photo = view_in(frame).photo
    square = (int(degrees // SQUARE_DEGREES) for degrees in (photo.latitude, photo.longitude))
    place = {"latitude": photo.latitude, "longitude": photo.longitude, "heading": frame["heading"]}
    return {
        "record_id": frame["frame_id"],
        "location": "square {} {}".format(*square),
        "credit": credit(frame),
        **place,
    }


def records_from_reviews(files: list[Path], output: Path, feedback: Feedback) -> list[Record]:
    """A record holds only what a person said: the risk, and the hazards if those were reviewed too."""
    require_new(output)
    require_json_lines(output)
    reviewed: dict[str, tuple[str, Row, Path, bool]] = {}
    for results in files:
        with reading(results) as file:
            frames = file.rows("SELECT * FROM frames WHERE review IS NOT NULL ORDER BY fid")
            for frame in _without_street_view(frames, feedback):
                reviews = file.rows("SELECT * FROM reviews WHERE frame_id = ? ORDER BY fid", frame["frame_id"])
                entry = (
                    reviews[-1]["reviewed"],
                    frame,
                    results,
                    all(any(review[name] for review in reviews) for name in HAZARDS),
                )
                # Of a frame that is in several files, the latest verdict.
                reviewed[frame["frame_id"]] = max(entry, reviewed.get(frame["frame_id"], entry), key=lambda e: e[0])

    records, faults = [], []
    for done, (_, frame, results, with_hazards) in enumerate(reviewed.values(), 1):
        feedback.stop_if_cancelled()
        try:
            image = keep_image(frame, frame_image(frame, results, feedback), output)
        except (NoFrame, Stopped) as fault:
            faults.append(str(fault))
            continue
        labels: Row = {"overall_risk_level": frame["risk"], "tasks_available": [Task.RISK]}
        if with_hazards:
            present = {category: frame[name] for category, name in HAZARD_FIELDS.items() if frame[name] in LEVELS}
            labels["hazards"] = [{"name": c.label, "category": c, "severity": level} for c, level in present.items()]
            labels["tasks_available"] = [Task.HAZARD, Task.RISK]
        records.append(Record(source=REVIEWED, image=named_from(output, image), **whereabouts(frame), **labels))
        feedback.progress("Saving images", done, len(reviewed))
    if faults:
        feedback.warning(f"Left out {len(faults)} frame(s) whose image could not be had. The first: {faults[0]}")
    if not records:
        raise InputError("These files hold no reviewed frame whose image can be kept.")
    write_rows(output, records)
    return records


def _without_street_view(frames: list[Row], feedback: Feedback) -> list[Row]:
    kept = [frame for frame in frames if frame["source"] != STREET_VIEW]
    if len(kept) < len(frames):
        feedback.warning(
            f"Left out {len(frames) - len(kept)} Street View frame(s): Google's terms forbid training on them."
        )
    return kept
