"""A 300 m road running east, photos to put along it, and ways to audit it."""

import subprocess
import sys
from math import log

import pyogrio

from district.results_file import simulate
from egarsa import pipeline
from tests.support.samples import Recorder, audit_json, noise, place, save_photo, write_roads


def egarsa(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "egarsa", *map(str, arguments)], capture_output=True, encoding="utf-8", **options
    )


def read_layer(path, layer):
    """Rows as dicts, read by GDAL, with None for null."""
    table = pyogrio.read_dataframe(path, layer=layer).astype(object)
    return table.where(table.notna(), None).to_dict("records")


def reviewed_by_the_shoulder(folder):
    """Returns a simulated audit and its frames. Its reviewers rate by the shoulder, which the model does not weigh.

    The first 200 frames are reviewed, but for the 21st. So the random sample ends there.
    """
    path = folder / "reviewed.gpkg"
    simulate(path, km=20, gaps=0)
    frames = sorted(read_layer(path, "frames"), key=lambda frame: frame["frame_id"])
    rows = [
        f"{f['frame_id']},{'High' if f['h_shoulder'] == 'High' else 'Medium'}" for f in frames[:20] + frames[21:200]
    ]
    (folder / "reviews.csv").write_text("\n".join(["frame_id,verdict", *rows]))
    pipeline.import_verdicts(path, folder / "reviews.csv")
    return path, frames


class Site:
    def __init__(self, folder, server):
        self.folder, self.server = folder, server
        self.roads = write_roads(folder / "roads.geojson", [(0, 0), (300, 0)])
        self.photos = folder / "photos"
        self.output = folder / "audit.gpkg"
        self.feedback = Recorder()

    def photo(self, east, north=0, image=None, **tags):
        image = image or noise(int(east))
        return save_photo(self.photos / f"{east}_{north}.jpg", image, place(east, north), **tags)

    def audit(self, imagery=None, model=None, overwrite=False, budget=10_000, choice=None, **road_options):
        return pipeline.audit(
            self.roads,
            self.output,
            imagery or self.photos,
            model or pipeline.ModelOptions("student", server=self.server.url),
            pipeline.RoadOptions(**road_options),
            choice=pipeline.ImageryOptions(**choice or {}),
            overwrite=overwrite,
            budget=budget,
            feedback=self.feedback,
        )

    def rate(self, *frames):
        """A photo at every station in turn, which the model gives this chance of High; None is a gap.

        A pair also names the hazards. They are High where the risk is.
        """
        answers = {}
        for index, frame in enumerate(frames):
            if frame is not None:
                high, hazards = frame if isinstance(frame, tuple) else (frame, ["road_markings"])
                risk, logs = "High" if high > 0.5 else "Low", {"High": log(high), "Low": log(1 - high)}
                answers[64 + index] = audit_json(risk, hazards, f"Advice {index}."), logs
                self.photo(
                    25 + 50 * index, image=noise(index, (64 + index, 70)), taken=f"{2020 + index % 5}:01:02 00:00:00"
                )
        self.server.auditor = lambda image: answers[image.width]

    def command(self, imagery=None):
        model = ["--server", self.server.url, "--model", "student"]
        return ["audit", self.roads, "-o", self.output, "--imagery", imagery or self.photos, *model]

    def rows(self, layer):
        return read_layer(self.output, layer)

    def column(self, layer, name):
        return [row[name] for row in self.rows(layer)]
