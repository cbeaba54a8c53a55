"""What earlier runs left in a results file, as far as the next run needs to know."""

from dataclasses import dataclass, field
from pathlib import Path

from egarsa.results.file import reading
from egarsa.results.findings import Row
from egarsa.results.geopackage import geometry
from egarsa.survey import Photo, Status, View


@dataclass
class Held:
    # The model key of each answer, by frame id.
    answers: dict[str, str] = field(default_factory=dict)
    # Those that were audited or reviewed, or proved unusable.
    views: list[View] = field(default_factory=list)
    # Reasons by frame id. An image that was of no use is not fetched again.
    unusable: dict[str, str] = field(default_factory=dict)


def read_held(path: Path) -> Held:
    held = Held()
    with reading(path) as file:
        held.answers = dict(map(tuple, file.db.execute("SELECT frame_id, model_key FROM answers")))
        for row in file.db.execute("SELECT * FROM frames WHERE risk IS NOT NULL OR status = 'unusable' ORDER BY fid"):
            held.views.append(view_in(dict(row)))
            if row["status"] == Status.UNUSABLE:
                held.unusable[row["frame_id"]] = row["reason"]
    return held


def view_in(frame: Row) -> View:
    point = geometry(frame["geom"])
    details = {name: frame[name] for name in ("captured", "credit", "licence", "file")}
    photo = Photo(frame["source"], frame["image_id"], point.x, point.y, **details)
    return View(frame["frame_id"], photo, frame["heading"], frame["yaw"])
