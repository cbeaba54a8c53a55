"""Scenarios for the benchmarks."""

import shutil
import time
from itertools import pairwise
from pathlib import Path

import qgis.utils
from qgis.core import QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import QTimer
from qgis.utils import iface

from scenarios.driving import PLUGIN, click, fill_form, idle, layer, open_dock, pause, wait

EXPORTS = (".shp", ".html", ".xlsx")


def timings(results):
    """For the benchmark."""
    qgis.utils.unloadPlugin(PLUGIN)
    began = time.perf_counter()
    qgis.utils.loadPlugin(PLUGIN)
    qgis.utils.startPlugin(PLUGIN)
    started = time.perf_counter()
    dock = open_dock()
    opened = time.perf_counter() - 0.1
    dock.session.open(Path(results))
    seconds = []
    for fid in range(1, 10_000, 2000):
        dock.session.go_to(dock.session.results.row("frames", fid=fid))
        idle(dock)
        dock.inspect.review.risk.setCurrentText("Low")
        clicked = time.perf_counter()
        click(dock.inspect.review.save)
        wait(
            lambda fid=fid: "Corrected" in dock.inspect.risk.text() and layer("Frames").getFeature(fid)["risk"] == "Low"
        )
        wait(lambda: not iface.mapCanvas().isDrawing())
        seconds.append(round(time.perf_counter() - clicked, 2))
    return {
        "start_ms": round(1000 * (started - began)),
        "dock_ms": round(1000 * (opened - started)),
        "review_seconds": seconds,
    }


def features_in_processing(folder, server):
    import processing

    folder, seconds = Path(folder), {}
    audit, out = str(shutil.copy(folder / "audit.gpkg", folder / "processing.gpkg")), folder / "processing"
    table = {"IMAGERY": 1, "PHOTO_TABLE": folder / "photos.csv"}
    photos = table | {"SERVER": server, "MODEL": "student"}
    jobs = {
        "plan": {"INPUT": folder / "network.gpkg", **table, "OUTPUT": out / "plan.gpkg"},
        "audit": {"INPUT": folder / "roads.geojson", **photos, "OUTPUT": out / "new.gpkg"},
        "rank": {"WINDOW": 400},
        "context": {"LAYER": folder / "crashes.gpkg"},
        "summary": {"ONTO": folder / "districts.gpkg", "OUTPUT": out / "summary.gpkg"},
        "works": {"OUTPUT": out / "works.xlsx"},
        "verdicts": {"FROM": folder / "verdicts.csv"},
        "compare": {"OLD": folder / "earlier.gpkg", "OUTPUT": out / "change.gpkg"},
        **{f"export {kind}": {"LAYER": 1, "PRIORITY": 2, "OUTPUT": out / f"sites{kind}"} for kind in EXPORTS},
        "report": {"OUTPUT": out / "report.pdf"},
    }
    out.mkdir()
    for name, given in jobs.items():
        began = time.perf_counter()
        parameters = {key: str(value) if isinstance(value, Path) else value for key, value in given.items()}
        processing.run(f"egarsa:{name.split()[0]}", {"INPUT": audit} | parameters)
        seconds[name] = round(time.perf_counter() - began, 1)
    return seconds


def features_in_the_dock(folder, server):
    """For each feature, the seconds until the map is drawn again, and the longest pause of the window."""
    folder, dock, seconds, beats = Path(folder), open_dock(), {}, []
    audit, out = shutil.copy(folder / "audit.gpkg", folder / "dock.gpkg"), folder / "dock"
    works, export, heart = dock.works, dock.export, QTimer()
    heart.timeout.connect(lambda: beats.append(time.perf_counter()))
    heart.start(20)

    def timed(name, action, page=None, written=None):
        beats[:] = [time.perf_counter()]
        if page:
            dock.tabs.setCurrentWidget(page)
        action()
        idle(dock, 600)
        pause(50)
        wait(lambda: not iface.mapCanvas().isDrawing())
        seconds[name] = [round(beats[-1] - beats[0], 1), round(max(b - a for a, b in pairwise(beats)), 1)]
        assert not written or written.exists(), (name, dock.audit.outcome.text(), works.outcome.text())

    def writing(name, action, page, file):
        timed(name, lambda: action(out / file, False), page, out / file)

    def added(file):
        return QgsProject.instance().addMapLayer(QgsVectorLayer(str(folder / file), file), False)

    out.mkdir()
    photos = {"IMAGERY": 1, "PHOTO_TABLE": str(folder / "photos.csv"), "SERVER": server}
    fill_form(dock, str(folder / "network.gpkg"), **photos, OUTPUT=str(out / "plan.gpkg"))
    timed("plan", dock.audit.plan.click, written=out / "plan.gpkg")
    QgsProject.instance().clear()
    fill_form(dock, str(folder / "roads.geojson"), **photos, OUTPUT=str(out / "new.gpkg"))
    timed("audit", dock.audit.run.click, written=out / "new.gpkg")
    QgsProject.instance().clear()
    timed("open", lambda: dock.session.open(audit), dock.sites)
    dock.tabs.setCurrentWidget(export)
    export.window_m.setValue(400)
    timed("rank", export.rerank.click)
    works.layer.setLayer(added("crashes.gpkg"))
    works.name.setText("crashes")
    timed("context", works.attach, works)
    works.onto.setLayer(added("districts.gpkg"))
    writing("summary", works.summary_to, works, "summary.gpkg")
    writing("works", works.works_to, works, "works.xlsx")
    timed("verdicts", lambda: works.read_verdicts(folder / "verdicts.csv"))
    writing("compare", lambda *to: works.compare_to(folder / "earlier.gpkg", *to), works, "change.gpkg")
    for kind in EXPORTS:
        writing(f"export {kind}", dock.sites.export_to, dock.sites, f"sites{kind}")
    writing("report", export.report_to, export, "report.pdf")
    timed("queue", dock.inspect.review.next.click, dock.inspect)
    dock.inspect.review.window.close()
    return seconds
