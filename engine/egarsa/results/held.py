"""What earlier runs left in a results file, as far as the next run needs to know."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from egarsa.domain import Photo, Status, View
from egarsa.results.file import reading
from egarsa.results.findings import Row, last_run
from egarsa.results.geopackage import geometry


@dataclass
class Held:
    # The model key of each answer, by frame id.
    answers: dict[str, str] = field(default_factory=dict)
    # Those that were audited or reviewed, or proved unusable.
    views: list[View] = field(default_factory=list)
    # Reasons by frame id. An image that was of no use is not fetched again.
    unusable: dict[str, str] = field(default_factory=dict)
    reviewed: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    # Of the last run.
    settings: dict[str, Any] = field(default_factory=dict)


def read_held(path: Path) -> Held:
    held = Held()
    with reading(path) as file:
        held.answers = dict(map(tuple, file.db.execute("SELECT frame_id, model_key FROM answers")))
        held.reviewed = {row[0] for row in file.db.execute("SELECT frame_id FROM reviews")}
        held.failed = {row[0] for row in file.db.execute("SELECT frame_id FROM frames WHERE status = 'failed'")}
        held.settings = json.loads(run["settings"]) if (run := last_run(file)) else {}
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
