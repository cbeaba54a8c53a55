"""A 300 m road running east, photos to put along it, and ways to audit it."""

import subprocess
import sys

import pyogrio

from egarsa import pipeline
from tests.support.samples import Recorder, noise, place, save_photo, write_roads


def egarsa(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "egarsa", *map(str, arguments)], capture_output=True, text=True, **options
    )


def read_layer(path, layer):
    """Rows as dicts, read by GDAL, with None for null."""
    table = pyogrio.read_dataframe(path, layer=layer).astype(object)
    return table.where(table.notna(), None).to_dict("records")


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

    def audit(self, imagery=None, model=None, overwrite=False, budget=1000, **road_options):
        return pipeline.audit(
            self.roads,
            self.output,
            imagery or self.photos,
            model or pipeline.ModelOptions("student", server=self.server.url),
            pipeline.RoadOptions(**road_options),
            overwrite=overwrite,
            budget=budget,
            feedback=self.feedback,
        )

    def command(self, imagery=None):
        model = ["--server", self.server.url, "--model", "student"]
        return ["audit", self.roads, "-o", self.output, "--imagery", imagery or self.photos, *model]

    def rows(self, layer):
        return read_layer(self.output, layer)

    def column(self, layer, name):
        return [row[name] for row in self.rows(layer)]
