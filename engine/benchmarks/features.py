"""Each feature through the command line, Processing and the dock, at a usual size and at ten times that."""

import shutil
from pathlib import Path
from typing import Any

import geopandas
import shapely

from benchmarks.commands import Figures, run
from district.results_file import simulate
from tests.support.desktop import in_desktop
from tests.support.samples import audit_json, noise, place, write_roads
from tests.support.servers import Reply
from tools.package import build_zip
from tools.scratch_qgis import ScratchQgis

# The frames in a finished audit. A new audit, through a stand-in that answers at once, has a fortieth of them.
SIZES, NEW_AUDIT_SHARE = (20_000, 200_000), 1 / 40


def write_inputs(folder: Path, frames: int) -> None:
    folder.mkdir()
    simulate(audit := folder / "audit.gpkg", seed=5, km=frames / 20)
    shutil.copy(audit, folder / "earlier.gpkg")
    geopandas.read_file(audit, layer="roads", columns=[]).to_file(folder / "network.gpkg")
    points = geopandas.read_file(audit, layer="frames", columns=[]).sample(frames // 10, random_state=0)
    points.to_file(folder / "crashes.gpkg")
    cells = shapely.voronoi_polygons(shapely.multipoints(points.geometry.to_numpy()[:50]))
    geopandas.GeoDataFrame(geometry=shapely.get_parts(cells), crs=4326).to_file(folder / "districts.gpkg")
    sites = geopandas.read_file(audit, layer="stretches", columns=["site_id"], rows=frames // 200)
    sites.assign(verdict="confirmed").drop(columns="geometry").to_csv(folder / "verdicts.csv", index=False)

    roads, rows = round(frames * NEW_AUDIT_SHARE) // 100, ["file,longitude,latitude,heading"]
    write_roads(folder / "roads.geojson", *([(0, 200 * road), (5000, 200 * road)] for road in range(roads)))
    for number in range(100 * roads):
        noise(number, (640, 480)).save(folder / f"{number}.jpg")
        rows.append("{}.jpg,{},{},90".format(number, *place(25 + 50 * (number % 100), 200 * (number // 100))))
    (folder / "photos.csv").write_text("\n".join(rows), "utf-8")


def on_the_command_line(folder: Path, server: str) -> Figures:
    audit, out = Path(shutil.copy(folder / "audit.gpkg", folder / "command line.gpkg")), folder / "command line"
    model = ("--server", server, "--model", "student")
    jobs = {
        "plan": ("plan", folder / "network.gpkg", "--imagery", folder / "photos.csv", "-o", out / "plan.gpkg"),
        "audit": (
            "audit",
            folder / "roads.geojson",
            "--imagery",
            folder / "photos.csv",
            *model,
            "-o",
            out / "new.gpkg",
        ),
        "rank": ("rank", audit, "--window", 400),
        "context": ("context", audit, folder / "crashes.gpkg", "--as", "crashes"),
        "summary": ("summary", audit, "--onto", folder / "districts.gpkg", "-o", out / "summary.gpkg"),
        "works": ("works", audit, "-o", out / "works.xlsx"),
        "verdicts": ("review", audit, "--from", folder / "verdicts.csv"),
        "compare": ("compare", folder / "earlier.gpkg", audit, "-o", out / "change.gpkg"),
        **{
            f"export {kind}": ("export", audit, "--layer", "stretches", "--priority", 2, "-o", out / f"sites{kind}")
            for kind in (".shp", ".html", ".xlsx")
        },
        "queue": ("queue", audit),
    }
    out.mkdir()
    return {name: run(*arguments)["seconds"] for name, arguments in jobs.items()}


def features(site: Any, _: Path | None) -> Figures:
    """Seconds. For the dock, also the longest time for which QGIS did not respond."""
    listed, said = site.server.reply, Reply({"choices": [{"message": {"content": audit_json()}}]})
    site.server.reply = lambda request: said if request.body else listed(request)
    qgis, figures = ScratchQgis(site.folder / "qgis", build_zip(site.folder)), {}
    for frames in SIZES:
        write_inputs(folder := site.folder / str(frames), frames)
        figures[f"{frames:,} frames"] = {"command line": on_the_command_line(folder, site.server.url)} | {
            name: in_desktop(qgis, f"features_in_{name}", timeout_s=1800, folder=folder, server=site.server.url)
            for name in ("processing", "the_dock")
        }
        print(frames, figures[f"{frames:,} frames"], flush=True)
    return figures
