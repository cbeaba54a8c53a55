"""Scenarios that inspect and review frames."""

import os
import time
from pathlib import Path

from qgis.core import QgsProject
from qgis.PyQt.QtCore import (
    QPoint,
    QPointF,
    Qt,
)
from qgis.PyQt.QtGui import QWheelEvent
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication
from qgis.utils import iface

from scenarios.driving import click, column, idle, layer, open_results, pause, shot, wait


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
