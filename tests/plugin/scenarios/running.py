"""Starts a scenario when QGIS is up, and writes down what it saw."""

import json
import os
import shutil
import sys
import traceback
import warnings
from inspect import signature
from pathlib import Path

import qgis.utils
from qgis.core import QgsProject, QgsSettings
from qgis.PyQt.QtCore import (
    QCoreApplication,
    QEvent,
    QTimer,
)
from qgis.PyQt.QtWidgets import QDockWidget
from qgis.utils import iface

from scenarios import auditing, interrupting, planning, reviewing, setting_up, timing
from scenarios.driving import (
    PLUGIN,
    faults,
)


def named(name):
    modules = auditing, interrupting, planning, reviewing, setting_up, timing, sys.modules[__name__]
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def several(names, **settings):
    """Runs scenarios one after another in one QGIS, which is slow to start. Each one's fault is kept apart."""
    seen = {}
    for name in names:
        scenario = named(name)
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


def start(scenario, settings, outcome):
    def run():
        result = None
        try:
            iface.mainWindow().resize(1366, 700)
            iface.mainWindow().activateWindow()
            iface.mainWindow().findChild(QDockWidget, "Browser").hide()
            iface.mainWindow().findChild(QDockWidget, "Layers").setMinimumWidth(240)
            result = named(scenario)(**json.loads(settings))
        except Exception:
            faults.append(traceback.format_exc())
        Path(outcome).write_text(json.dumps({"result": result, "faults": faults}))
        if faults:
            os._exit(1)
        QgsSettings().sync()
        QgsProject.instance().setDirty(False)
        QgsProject.instance().clear()
        QTimer.singleShot(0, iface.actionExit().trigger)

    # What QGIS deprecates today, a later QGIS removes.
    warnings.filterwarnings("error", category=DeprecationWarning, module="egarsa_plugin")
    sys.excepthook = lambda *fault: faults.append("".join(traceback.format_exception(*fault)))
    QTimer.singleShot(200, run)
