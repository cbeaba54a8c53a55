"""Audits the drawn sample corridor in a scratch QGIS, from the built zip, into `build/demo`."""

import shutil
import tempfile
from pathlib import Path

from tools.package import ROOT, SAMPLE, STUDENT, build_zip
from tools.scratch_qgis import ScratchQgis


def run_demo(folder: Path, qgis: ScratchQgis) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    parameters = {
        "INPUT": SAMPLE / "road.geojson",
        "ROAD_FIELD": "name",
        "IMAGERY": 1,
        "PHOTO_TABLE": SAMPLE / "photos.csv",
        "MODEL": STUDENT,
        "DEVICE": "cpu",
        "OUTPUT": folder / "audit.gpkg",
    }
    qgis.algorithm("audit", parameters, check=True)
    results = {"INPUT": folder / "audit.gpkg"}
    qgis.algorithm("export", results | {"OUTPUT": folder / "high-risk.shp"}, check=True)
    qgis.algorithm("works", results | {"OUTPUT": folder / "works.xlsx"}, check=True)
    qgis.algorithm("export", results | {"OUTPUT": folder / "map.html"}, check=True)
    qgis.algorithm(
        "report", results | {"TITLE": "Demonstration on drawings", "OUTPUT": folder / "report.pdf"}, check=True
    )
    script = ROOT / "tools" / "render_map.py"
    qgis.run("python3", script, folder / "audit.gpkg", folder / "map.png", "Demonstration on drawings", check=True)


def main() -> None:
    folder = ROOT / "build" / "demo"
    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory() as profile:
        run_demo(folder, ScratchQgis(Path(profile), build_zip(ROOT / "dist")))
    print(
        f"\n{folder} holds report.pdf, map.html, works.xlsx, high-risk.shp and audit.gpkg.\n"
        "This is a demonstration: the sample student (SmolVLM-256M) knows only drawings, and must not be used to rate "
        "real roads."
    )


if __name__ == "__main__":
    main()
