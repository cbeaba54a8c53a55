"""Whole commands at scale, against stand-ins on loopback that share this machine. Writes `build/bench-scale.json`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import shapely

from benchmarks.commands import Figures, run
from benchmarks.features import features
from district.results_file import simulate
from egarsa.audit.vocabulary import LEVELS
from egarsa.corridor.options import RoadOptions
from egarsa.corridor.sampling import sample_roads
from egarsa.io.digest import file_digest
from egarsa.results.opening import reading, writing
from egarsa.results.store.schema import FrameRow
from tests.support.desktop import in_desktop
from tests.support.samples import audit_json, noise, record, write_jsonl, write_roads
from tests.support.servers import ModelServer, Reply, StreetView, jpeg
from tests.support.site import Site
from tools.package import ROOT, build_zip
from tools.scratch_qgis import ScratchQgis


def street_view_run(site: Any, frames: int, google: Any, a_road: int = 100) -> Figures:
    write_roads(site.roads, *([(0, 200 * row), (50 * a_road, 200 * row)] for row in range(frames // a_road)))
    google.panoramas = {
        f"P{index}": (s.longitude, s.latitude)
        for index, s in enumerate(sample_roads(site.roads, RoadOptions(), site.feedback).stations)
    }
    # The stand-ins share this machine, so they do as little as they can.
    drawn, image = google.reply, jpeg(noise(0, (google.pixels, google.pixels)))
    google.reply = lambda request: drawn(request) if request.path.endswith("metadata") else image
    listed, said = site.server.reply, Reply({"choices": [{"message": {"content": audit_json()}}]})
    site.server.reply = lambda request: said if request.body else listed(request)
    command = *site.command("streetview"), "--budget", frames
    figures = run(*command, EGARSA_STREETVIEW_URL=google.url, EGARSA_STREETVIEW_KEY=google.KEY)
    with reading(site.output) as file:
        audited = len(file.column(FrameRow, "fid", status="audited"))
    return figures | {"audited": audited, "frames_a_second": round(audited / figures["seconds"], 1)}


def imagery(site: Any, _: Path | None) -> Figures:
    """1,000 Street View frames, with 100 ms added to every response."""
    seconds: Counter[int] = Counter()

    def slow(request: object) -> None:
        seconds[int(time.monotonic())] += 1
        time.sleep(0.1)

    with StreetView() as google:
        google.fault = slow
        return street_view_run(site, 1000, google) | {"most_requests_a_second": max(seconds.values())}


def server(site: Any, _: Path | None) -> Figures:
    """5,000 frames through a model server that takes 1 s a request, and turns away all past 64 at once."""
    places, refused = threading.Semaphore(64), []

    def busy(request: Any) -> Any:
        if request.body and not places.acquire(blocking=False):
            refused.append(request.path)
            return Reply(b"Busy", 503)
        if request.body:
            time.sleep(1)
            places.release()

    site.server.fault = busy
    with StreetView() as google:
        return street_view_run(site, 5000, google) | {"requests_turned_away": len(refused)}


def plan(site: Any, roads: Path | None) -> Figures:
    """A national network, a tenth of it, and ten copies of it."""
    if roads:
        network = geopandas.read_file(roads)
    else:
        chance = np.random.default_rng(0)
        walks = chance.uniform((88, 22), (92, 26), (23_000, 1, 2)) + chance.normal(0, 0.0017, (23_000, 4, 2)).cumsum(1)
        network = geopandas.GeoDataFrame(geometry=shapely.linestrings(walks), crs=4326)
    sizes = {"a tenth": network.iloc[::10], "whole": network, "ten times": pd.concat([network] * 10)}
    figures: Figures = {}
    for name, lines in sizes.items():
        lines.to_file(site.folder / f"{name}.shp")
        runs = []
        for _ in range(5 if name == "whole" else 1):
            (site.folder / f"{name}.gpkg").unlink(missing_ok=True)
            runs.append(run("plan", site.folder / f"{name}.shp", "-o", site.folder / f"{name}.gpkg"))
        figures[name] = {"seconds": sorted(r["seconds"] for r in runs), "peak_mb": max(r["peak_mb"] for r in runs)}
        with reading(site.folder / f"{name}.gpkg") as file:
            figures[name] |= {"stations": len(file.column(FrameRow, "fid"))}
    return figures


def plugin(site: Any, _: Path | None) -> Figures:
    """In QGIS Desktop: the plugin's start, and reviews in a file of 10,000 High frames."""
    with StreetView() as google:
        google.pixels = 64
        street_view_run(site, 10_000, google)
    qgis = ScratchQgis(site.folder / "qgis", build_zip(site.folder))
    return in_desktop(qgis, "timings", results=site.output)


def matching(site: Any, _: Path | None) -> Figures:
    """Some 200,000 photos of simulated drives, on a network of 10,000 km. The time includes drawing them."""
    code = (
        "import json, resource as r; from district.drives import *; drives = draw_drives(0, 1220, driven_share=0.73); "
    )
    code += "found = matching_trial(drives); peak = r.getrusage(r.RUSAGE_SELF).ru_maxrss * 1024 // 10**6; "
    code += "print(json.dumps(found | {'photos': len(drives.photos), 'peak_mb': peak}))"
    started = time.perf_counter()
    figures = json.loads(subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout)
    return figures | {"seconds": round(time.perf_counter() - started, 1)}


def growth(site: Any, _: Path | None) -> Figures:
    """Inputs that could make the time grow faster than they do, each at two sizes."""
    figures: Figures = {}
    for frames in (2000, 20_000):
        with StreetView() as google:
            google.pixels, site.output = 64, site.folder / f"{frames}.gpkg"
            figures[f"{frames:,} frames on one road"] = street_view_run(site, frames, google, a_road=frames)
    for count in (20_000, 200_000):
        rows = [record(index, LEVELS[index % 3], location=str(index // 7)) for index in range(count)]
        said = [row | {"overall_risk_level": LEVELS[index % 5 % 3]} for index, row in enumerate(rows)]
        files = write_jsonl(site.folder / "records.jsonl", rows), write_jsonl(site.folder / "said.jsonl", said)
        figures[f"evaluate {count:,} records"] = run("evaluate", *files)
    return figures


def reviews(site: Any, _: Path | None) -> Figures:
    """In QGIS Desktop: 100 reviews by keyboard, one a second, among 20,000 frames with 2-megapixel photos."""
    simulate(site.output, km=1000, gaps=0)
    noise(0, (1600, 1200)).save(photo := site.folder / "photo.jpg")
    with writing(site.output, site.feedback) as file, file.transaction():
        file.change(FrameRow, {"source": "photos", "file": str(photo), "image_id": file_digest(photo)})
    qgis = ScratchQgis(site.folder / "qgis", build_zip(site.folder))
    seen = in_desktop(qgis, "review_many", results=site.output, count=100, pause_ms=1000)
    return {
        "saved": seen["saved"],
        "median_s": round(np.median(seen["seconds"]), 3),
        "slowest_s": round(max(seen["seconds"]), 3),
    }


def main() -> None:
    benchmarks = {
        benchmark.__name__: benchmark
        for benchmark in (imagery, server, plan, plugin, matching, features, growth, reviews)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    parser.add_argument("--roads", type=Path, help="for the plan, in place of an invented network")
    given, figures = parser.parse_args(), {}
    for name in given.only:
        with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
            os.environ["EGARSA_CACHE"] = folder
            model.requests, model.images = deque(maxlen=1), deque(maxlen=1)
            figures[name] = benchmarks[name](Site(Path(folder), model), given.roads)
        print(name, json.dumps(figures[name]), flush=True)
    (ROOT / "build").mkdir(exist_ok=True)
    (ROOT / "build" / "bench-scale.json").write_text(json.dumps(figures, indent=1), "utf-8")


if __name__ == "__main__":
    main()
