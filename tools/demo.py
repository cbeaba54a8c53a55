"""Audits the drawn sample corridor in a scratch QGIS, from the built zip, into `build/demo`."""

import shutil
import tempfile
from pathlib import Path

from scenes.corridor import draw_corridor
from tools.package import ROOT, build_zip
from tools.scratch_qgis import ScratchQgis

MODEL = ROOT / "resources" / "sample-student"


def run_demo(folder: Path, qgis: ScratchQgis) -> None:
    draw_corridor(folder / "corridor")
    parameters = {
        "INPUT": folder / "corridor" / "road.geojson",
        "ROAD_FIELD": "name",
        "IMAGERY": 1,
        "PHOTO_TABLE": folder / "corridor" / "photos.csv",
        "MODEL": MODEL,
        "DEVICE": "cpu",
        "OUTPUT": folder / "audit.gpkg",
    }
    qgis.audit(parameters, check=True)
    script = ROOT / "tools" / "render_map.py"
    qgis.run("python3", script, folder / "audit.gpkg", folder / "map.png", "Demonstration on drawings", check=True)


def main() -> None:
    folder = ROOT / "build" / "demo"
    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory() as profile:
        run_demo(folder, ScratchQgis(Path(profile), build_zip(ROOT / "dist")))
    print(
        f"\nSee {folder / 'map.png'}, or open audit.gpkg beside it in QGIS.\nThis is a demonstration: the sample "
        "student (SmolVLM-256M) knows only drawings, and must not be used to rate real roads."
    )


if __name__ == "__main__":
    main()
