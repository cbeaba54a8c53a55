"""Draws the sample corridor into `resources/sample`, and has the sample student audit it there."""

import json
import os
import shutil
from contextlib import closing

from egarsa import pipeline
from egarsa.results.geopackage import GeoPackage
from scenes.corridor import draw_corridor
from tools.package import SAMPLE, STUDENT


def main() -> None:
    shutil.rmtree(SAMPLE, ignore_errors=True)
    draw_corridor(SAMPLE)
    model, sampling = pipeline.ModelOptions(str(STUDENT), "cpu"), pipeline.RoadOptions(road_field="name")
    pipeline.audit(SAMPLE / "road.geojson", SAMPLE / "audit.gpkg", SAMPLE / "photos.csv", model, sampling)
    # Paths become relative, so that the file finds its photos wherever it is copied.
    with closing(GeoPackage(SAMPLE / "audit.gpkg")) as file:
        file.db.execute("UPDATE frames SET file = replace(file, ?, '')", (f"{SAMPLE}{os.sep}",))
        (run,) = file.rows("SELECT settings FROM runs")
        settings = json.loads(run["settings"]) | {
            "roads": "road.geojson",
            "imagery": ["photos.csv"],
            "model": "student",
        }
        file.db.execute("UPDATE runs SET user = NULL, settings = ?", (json.dumps(settings),))
        file.db.execute("UPDATE egarsa SET inputs = '[]'")
        file.db.execute("VACUUM")


if __name__ == "__main__":
    main()
