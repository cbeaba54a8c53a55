"""What a user does in every scenario: clicking, waiting and looking."""

import os
import time
from pathlib import Path

import qgis.utils
from qgis.core import QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import (
    QEventLoop,
    QPoint,
    Qt,
    QTimer,
)
from qgis.PyQt.QtTest import QTest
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


def open_results(results):
    dock = open_dock()
    dock.session.open(Path(results))
    dock.tabs.setCurrentWidget(dock.inspect)
    pause(300)
    dock.session.zoom_to_all()
    return dock
