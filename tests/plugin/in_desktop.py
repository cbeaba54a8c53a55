"""Scenarios that drive the real dock inside QGIS Desktop.

With EGARSA_SHOTS set to a folder they leave screenshots, in the theme that EGARSA_THEME names.
"""

import json
import os
import shutil
import sys
import time
import traceback
from inspect import signature
from pathlib import Path

import qgis.utils
from qgis.core import QgsApplication, QgsProject, QgsSettings, QgsVectorLayer
from qgis.gui import QgsCollapsibleGroupBox
from qgis.PyQt.QtCore import (
    QCoreApplication,
    QEvent,
    QEventLoop,
    QObject,
    QPoint,
    QPointF,
    Qt,
    QTimer,
    QTranslator,
    pyqtSlot,
)
from qgis.PyQt.QtGui import QDesktopServices, QWheelEvent
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QAbstractButton, QApplication, QDockWidget, QLabel, QMessageBox
from qgis.utils import iface

PLUGIN = "egarsa_plugin"
faults = []


def pause(milliseconds):
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def wait(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline and not faults, "It never happened."
        pause(10)


def idle(dock, seconds=120):
    wait(lambda: not dock.session.tasks.running, seconds)


def shot(name, widget=None):
    if folder := os.environ.get("EGARSA_SHOTS"):
        pause(1200)
        (widget or iface.mainWindow()).grab().save(f"{folder}/{name}.png")


def click(widget, point=None):
    assert widget.isVisible() and widget.isEnabled()
    QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=point or QPoint(8, widget.height() // 2))


def open_dock():
    plugin = qgis.utils.plugins[PLUGIN]
    plugin.action.trigger()
    pause(100)
    return plugin.dock


def layer(name):
    (found,) = QgsProject.instance().mapLayersByName(name)
    return found


def column(name, field):
    return [feature[field] or None for feature in layer(name).getFeatures()]


def fill_form(dock, roads, **fields):
    QgsProject.instance().addMapLayer(QgsVectorLayer(roads, "roads"))
    dock.tabs.setCurrentWidget(dock.audit)
    dock.audit.form.fill({"DEVICE": "server", "MODEL": "student", **fields})


def engines():
    """Processes that this QGIS has started, and that still run."""
    children = [pid for task in Path("/proc/self/task").iterdir() for pid in (task / "children").read_text().split()]
    return [pid for pid in children if b"egarsa" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def an_input_as_the_output(roads, **fields):
    dock = open_dock()
    fill_form(dock, roads, **fields | {"OUTPUT": roads})
    click(dock.audit.plan)
    wait(dock.audit.outcome.text)
    return dock.audit.outcome.text()


def plan(roads, **fields):
    dock = open_dock()
    fill_form(dock, roads, **fields)
    shot("form")
    click(dock.audit.plan)
    idle(dock)
    shot("plan")
    return {"outcome": dock.audit.outcome.text(), "style": layer("Segments").renderer().dump()}


def run_cancel_and_continue(roads, **fields):
    dock = open_dock()
    audit, seen = dock.audit, {}
    fill_form(dock, roads, **fields)
    click(audit.run)
    wait(lambda: QgsProject.instance().mapLayersByName("Segments") and any(column("Segments", "risk")))
    seen["running"] = [audit.progress.isVisible(), all(column("Segments", "risk")[:19])]
    dock.session.go_to(dock.session.results.row("frames", fid=38))
    dock.tabs.setCurrentWidget(audit)
    shot("running")
    click(audit.progress.cancel)
    idle(dock)
    seen["cancelled"] = [audit.run.text(), "pending" in column("Frames", "status"), engines()]
    click(audit.run)
    idle(dock)
    seen["finished"] = [audit.run.text(), audit.outcome.text()[:19], dock.inspect.review.risk.currentText()]
    return seen


def open_results(results):
    dock = open_dock()
    dock.session.open(Path(results))
    dock.tabs.setCurrentWidget(dock.inspect)
    pause(300)
    dock.session.zoom_to_all()
    return dock


def click_and_step(results):
    dock = open_results(results)
    inspect, canvas = dock.inspect, iface.mapCanvas()
    spot = dock.session.to_map().transform(dock.session.results.geometry("frames", {"fid": 3}).asPoint())
    click(canvas.viewport(), canvas.getCoordinateTransform().transform(spot).toQPointF().toPoint())
    clicked = [inspect.place.text(), inspect.risk.text()]
    QTest.keyClick(inspect, Qt.Key.Key_Right)
    idle(dock)
    shot("inspect")
    return {
        "clicked": clicked,
        "stepped": [inspect.place.text(), inspect.photo.picture().width(), inspect.findings.text()],
    }


def review_two_frames(results):
    dock = open_results(results)
    review = dock.inspect.review
    dock.session.go_to(dock.session.results.row("frames", fid=4))
    for _ in range(2):
        review.risk.setCurrentText("Medium")
        review.with_hazards.setChecked(True)
        review.hazards["h_drainage"].setCurrentText("Low")
        review.note.setText("--only puddles")
        click(review.save)
        idle(dock)
        shot("review")
        QTest.keyClick(dock.inspect, Qt.Key.Key_Left)
    shown = [column("Segments", "risk")[1], column("Segments", "h_drainage")[1], column("Frames", "model_risk")[2]]
    return {"shown": shown}


def open_review_window(results):
    dock = open_results(results)
    click(dock.inspect.review.next)
    window = dock.inspect.review.window
    wait(lambda: window.queue)
    idle(dock)
    QApplication.setActiveWindow(window)
    return dock, window


def review_by_keyboard(results):
    dock, window = open_review_window(results)
    seen = []
    for key in "2313":
        wait(lambda: not isinstance(window.photo.picture(), str))
        seen.append([window.frame()["frame_id"], window.queue[0][1], window.answer.text()])
        shot(f"review-window-{window.queue[0][1]}", window)
        QTest.keyClick(window, key)
    idle(dock)
    QTest.keyClick(window, Qt.Key.Key_Backspace)
    idle(dock)
    box = dock.inspect.review.risk
    before, up = box.currentIndex(), QPoint(0, -120)
    wheel = QWheelEvent(
        QPointF(),
        QPointF(),
        QPoint(),
        up,
        Qt.MouseButton.NoButton,
        Qt.KeyboardModifier.NoModifier,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(box, wheel)
    outcome = {"seen": seen, "progress": window.progress.text(), "wheel_changed_it": box.currentIndex() != before}
    window.close()
    return outcome


def review_many(results, count, pause_ms, then_kill=False):
    """For the benchmark and the kill: the seconds from each key to the next photo."""
    dock, window = open_review_window(results)
    seconds = []
    for _ in range(count):
        pressed, before = time.perf_counter(), window.frame()
        QTest.keyClick(window, "3")
        while window.frame() in (before, None) or isinstance(window.photo.picture(), str):
            pause(2)
        window.photo.repaint()
        seconds.append(time.perf_counter() - pressed)
        pause(pause_ms)
        if then_kill and window.saver.saved and window.saver.unsaved():
            Path(results).with_suffix(".saved").write_text(str(window.saver.saved))
            os.kill(os.getpid(), 9)
    idle(dock)
    return {"seconds": seconds, "saved": window.saver.saved}


def chart_and_hazard_map(results):
    dock = open_results(results)
    chart, seen = dock.corridor.chart, {}
    click(chart, QPoint(int(chart.strip.x(1520)), 10))
    seen["place"] = dock.inspect.place.text()
    click(chart, QPoint(10, int(chart.strip.bands()["h_drainage"].center().y())))
    seen["hazard_style"] = layer("Segments").renderer().dump()
    shot("hazard")
    dock.audit.try_sample(with_model=False)
    seen["in_another_file"] = dock.corridor.shown_by.currentIndex()
    project = QgsProject.instance()
    project.removeMapLayers([x.id() for x in project.mapLayers().values() if "/sample/" in x.source()])
    dock.session.open(Path(results))
    seen["back_again"] = dock.corridor.shown_by.currentText()
    dock.corridor.shown_by.setCurrentText("Risk")
    return seen | {"risk_style": layer("Segments").renderer().dump()}


def export_and_report(results, folder):
    dock = open_results(results)
    dock.tabs.setCurrentWidget(dock.export)
    dock.export.top.setValue(2)
    dock.export.export_to(Path(folder, "top.shp"), False)
    idle(dock)
    exported = dock.export.outcome.text()
    dock.export.report_to(Path(folder, "report.pdf"), False)
    shot("export")
    layouts = [layout.name() for layout in QgsProject.instance().layoutManager().layouts()]
    return {"exported": exported, "layouts": layouts, "layers_offered_as_roads": dock.audit.form.layer.count()}


def rank_through_processing(results):
    dock = open_results(results)
    dock.tabs.setCurrentWidget(dock.export)
    __import__("processing").run("egarsa:rank", {"INPUT": results, "WINDOW": 100})
    wait(lambda: dock.export.window_m.value() == 100)
    return dock.export.summary.text()


def reload_the_plugin(roads, results, **fields):
    dock = open_results(results)
    fill_form(dock, roads, **fields)
    dock.audit.form.remember()
    qgis.utils.reloadPlugin(PLUGIN)
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    dock = open_dock()
    docks = iface.mainWindow().findChildren(QDockWidget, "egarsa_dock")
    return [len(docks), str(dock.session.results.path), dock.audit.form.parameters()["SERVER"]]


def district(folder):
    """The simulated district, whole and at street scale. The first picture is the README's."""
    dock = open_dock()
    dock.tabs.setCurrentWidget(dock.engine)
    click(dock.engine.district)
    pause(600)
    page, canvas = dock.sites, iface.mapCanvas()
    wait(lambda: not canvas.isDrawing())
    seen = {"labels": sorted(int(label.labelText) for label in canvas.labelingResults().allLabels())}
    seen["legend"] = " ".join(item.label() for item in layer("Segments").renderer().legendSymbolItems())
    seen["listed"], seen["sureness"] = [site["priority"] for site in page.list.sites], page.sureness.text()
    shot("district")
    whole_scale = canvas.scale()
    page.table.selectRow(1)
    seen["zoomed"] = [
        canvas.scale() < whole_scale / 5,
        dock.session.frame["frame_id"] == page.list.sites[1]["frame_id"],
    ]
    shot("district-site")
    click(page.inspect)
    idle(dock)
    seen["inspector"] = dock.inspect.site.text()
    shot("district-street")
    dock.tabs.setCurrentWidget(page)
    page.hazard.setCurrentText("Embankment safety")
    page.search.setText("mango")
    seen["filtered"] = [site["site_id"] for site in page.list.sites]
    page.export_to(Path(folder, "listed.shp"), False)
    idle(dock)
    page.priority.setCurrentText("Rare severe hazards")
    shot("district-spots")
    works = dock.works
    dock.tabs.setCurrentWidget(works)
    works.layer.setLayer(
        QgsProject.instance().addMapLayer(QgsVectorLayer(str(Path(folder, "listed.shp")), "Market days"))
    )
    works.attach()
    idle(dock)
    works.works_to(Path(folder, "works.csv"), False)
    idle(dock)
    seen["works"] = [works.outcome.text(), works.by.findData("market_days") > 0]
    works.compare_to(dock.session.results.path, Path(folder, "change.gpkg"), False)
    idle(dock)
    works.summary_to(Path(folder, "summary.gpkg"), False)
    idle(dock)
    seen["styled"] = [
        "No clear change" in layer("change").renderer().dump(),
        "Over 40%" in layer("summary").renderer().dump(),
    ]
    dock.session.zoom_to_all()
    shot("district-works")
    return seen


def several(names, **settings):
    """Runs scenarios one after another in one QGIS, which is slow to start. Each one's fault is kept apart."""
    seen = {}
    for name in names:
        scenario = globals()[name]
        wanted = signature(scenario).parameters
        own = {k: v for k, v in settings.items() if k in wanted or ("fields" in wanted and k.isupper())}
        if "results" in own:
            own["results"] = shutil.copyfile(own["results"], Path(own["results"]).with_name(f"{name}.gpkg")).as_posix()
        try:
            seen[name] = {"result": scenario(**own), "fault": "".join(faults)}
        except Exception:
            seen[name] = {"fault": "".join([traceback.format_exc(), *faults])}
        faults.clear()
        QgsProject.instance().clear()
        qgis.utils.reloadPlugin(PLUGIN)
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    return seen


def leave_during_a_run(roads, **fields):
    dock = open_dock()
    for unload in (True, False):
        fill_form(dock, roads, **fields)
        click(dock.audit.run)
        wait(lambda dock=dock: "Auditing" in dock.audit.progress.text.text())
        if unload:
            qgis.utils.reloadPlugin(PLUGIN)
            assert not engines()
            dock = open_dock()
    # QGIS will not close before its tasks are cancelled.
    running = engines()
    QgsApplication.taskManager().cancelAll()
    idle(dock)
    return running


class Browser(QObject):
    @pyqtSlot("QUrl")
    def visit(self, url):
        self.url = url.toString()


def street_view(roads, key, **fields):
    QgsApplication.authManager().setPasswordHelperEnabled(False)
    QgsApplication.authManager().setMasterPassword("test", True)
    dock, browser = open_dock(), Browser()
    form = dock.audit.form
    fill_form(dock, roads, **fields)
    for answer, shown, kept in (
        (QMessageBox.StandardButton.Cancel, True, 0),
        (QMessageBox.StandardButton.Ok, True, 2),
        (None, False, 2),
    ):
        form.fill({"IMAGERY": 0})
        form.fill({"IMAGERY": 2})
        assert bool(form.terms) == shown
        if shown:
            shot("terms", form.terms)
            form.terms.button(answer).click()
        assert form.parameters()["IMAGERY"] == kept
    form.fields["STREETVIEW_KEY"].store("wrong")
    click(dock.audit.run)
    idle(dock)
    assert "Google refused" in dock.audit.outcome.text()
    shot("refused")
    form.fields["STREETVIEW_KEY"].store(key)
    click(dock.audit.run)
    idle(dock)
    dock.inspect.step(1)
    QDesktopServices.setUrlHandler("https", browser, "visit")
    click(dock.inspect.link)
    QDesktopServices.unsetUrlHandler("https")
    shot("street")
    return browser.url


def first_run(interrupt, poison):
    # Set now, since QGIS itself would not start with them.
    os.environ.update(dict.fromkeys(("PYTHONPATH", "PYTHONHOME", "PROJ_DATA", "GDAL_DATA"), poison))
    plugin = qgis.utils.plugins[PLUGIN]
    wait(lambda: plugin.dock)
    dock, page = plugin.dock, plugin.dock.engine
    assert dock.tabs.currentWidget() is page and not page.is_ready()
    shot("first")
    click(page.maps_only)
    if interrupt:
        click(page.set_up)
        wait(lambda: "libraries" in page.progress.text.text() or not page.progress.feedback)
        shot("installing")
        click(page.progress.cancel)
        idle(dock)
        assert not page.is_ready() and page.findings.text() == "Cancelled.", page.findings.text()
    click(page.set_up)
    idle(dock, 500)
    assert page.is_ready() and "torch is not installed" in page.findings.text(), page.findings.text()
    shot("installed")
    click(page.sample)
    idle(dock)
    assert dock.inspect.photo.picture().width() > 100 and "High" in dock.inspect.risk.text()
    shot("sample")
    dock.export.export_to(dock.session.results.path.with_name("top.xlsx"), False)
    idle(dock)
    return dock.export.outcome.text()


def bad_download(url):
    from egarsa_plugin.installer import recipe

    recipe.PYPI = url
    dock = open_dock()
    click(dock.engine.maps_only)
    click(dock.engine.set_up)
    idle(dock)
    return dock.engine.findings.text()


def sample():
    """For the README's picture."""
    dock = open_dock()
    dock.engine.sample_wanted.emit(False)
    idle(dock)
    shot("sample")
    dock.inspect.review.with_hazards.setChecked(True)
    shot("sample-hazards")
    dock.tabs.setCurrentWidget(dock.audit)
    dock.audit.findChild(QgsCollapsibleGroupBox).setCollapsed(False)
    shot("sample-options")
    return dock.inspect.findings.text()


def engine_state():
    dock = open_dock()
    return dock.engine.state.text(), dock.tabs.currentWidget() is dock.engine


class Marking(QTranslator):
    def isEmpty(self):
        return False

    def translate(self, context, text, *_):
        return f"«{text}»" if context == "@default" else None


def untranslated():
    translator = Marking()
    QCoreApplication.installTranslator(translator)
    qgis.utils.reloadPlugin(PLUGIN)
    dock = open_dock()
    dock.audit.try_sample(with_model=False)
    texts = [w.text() for d in (dock, dock.corridor) for w in d.findChildren((QLabel, QAbstractButton))]
    QCoreApplication.removeTranslator(translator)
    return sorted({text for text in texts if text[:1].isalpha() and "«" not in text})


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


def start(scenario, settings, outcome):
    def run():
        result = None
        try:
            iface.mainWindow().resize(1366, 700)
            iface.mainWindow().activateWindow()
            iface.mainWindow().findChild(QDockWidget, "Browser").hide()
            iface.mainWindow().findChild(QDockWidget, "Layers").setMinimumWidth(240)
            result = globals()[scenario](**json.loads(settings))
        except Exception:
            faults.append(traceback.format_exc())
        Path(outcome).write_text(json.dumps({"result": result, "faults": faults}))
        if faults:
            os._exit(1)
        QgsSettings().sync()
        QgsProject.instance().setDirty(False)
        QgsProject.instance().clear()
        QTimer.singleShot(0, iface.actionExit().trigger)

    sys.excepthook = lambda *fault: faults.append("".join(traceback.format_exception(*fault)))
    QTimer.singleShot(200, run)
