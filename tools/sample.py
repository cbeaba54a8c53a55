"""Draws the sample corridor into `resources/sample`, and has the sample student audit it there."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from egarsa import pipeline
from egarsa.feedback import Feedback
from egarsa.results.opening import writing
from egarsa.results.store.schema import FrameRow, RunRow, Settings
from scenes.corridor import draw_corridor
from tools.package import SAMPLE, STUDENT


def main() -> None:
    shutil.rmtree(SAMPLE, ignore_errors=True)
    draw_corridor(SAMPLE)
    model, sampling = pipeline.ModelOptions(str(STUDENT), "cpu"), pipeline.RoadOptions(road_field="name")
    pipeline.audit(SAMPLE / "road.geojson", SAMPLE / "audit.gpkg", SAMPLE / "photos.csv", model, sampling)
    # Paths become relative, so that the file finds its photos wherever it is copied.
    with writing(SAMPLE / "audit.gpkg", Feedback()) as file, file.transaction():
        frames, (run,) = file.rows(FrameRow), file.rows(RunRow)
        for frame in frames:
            frame.file = frame.file and Path(frame.file).relative_to(SAMPLE).as_posix()
        own = {"roads": "road.geojson", "imagery": ["photos.csv"], "model": "student"}
        run.user, run.settings = None, json.dumps(json.loads(run.settings) | own)
        file.save(frames)
        file.save([run])
        file.change(Settings, {"inputs": "[]"})
    # The old paths would otherwise stay in the file's free pages.
    with closing(sqlite3.connect(SAMPLE / "audit.gpkg")) as db:
        db.execute("VACUUM")


if __name__ == "__main__":
    main()
