"""Scenarios that set the engine up, load the plugin, and open the sample."""

import os
from unittest.mock import patch

import qgis.utils
from qgis.gui import QgsCollapsibleGroupBox
from qgis.PyQt.QtCore import (
    QCoreApplication,
    QEvent,
    QTranslator,
)
from qgis.PyQt.QtWidgets import QAbstractButton, QDockWidget, QLabel
from qgis.utils import iface

from scenarios.driving import PLUGIN, click, column, fill_form, idle, open_dock, open_results, shot, wait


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


def reload_the_plugin(roads, results, **fields):
    dock = open_results(results)
    fill_form(dock, roads, **fields)
    dock.audit.form.remember()
    qgis.utils.reloadPlugin(PLUGIN)
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    dock = open_dock()
    docks = iface.mainWindow().findChildren(QDockWidget, "egarsa_dock")
    return [len(docks), str(dock.session.results.path), dock.audit.form.parameters()["SERVER"]]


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


def set_up_with_the_model():
    plugin = qgis.utils.plugins[PLUGIN]
    wait(lambda: plugin.dock)
    dock, page = plugin.dock, plugin.dock.engine
    click(page.with_model)
    click(page.set_up)
    idle(dock, 1200)
    assert page.is_ready() and page.has_model, page.findings.text()
    shot("installed-with-model")
    click(page.sample)
    idle(dock, 600)
    shot("sample-audited")
    assert dock.session.results and dock.session.results.path.name == "my-audit.gpkg", dock.audit.outcome.text()
    return column("Segments", "risk")


def choices_on_a_mac():
    with patch("platform.system", return_value="Darwin"):
        page = open_dock().engine
    return page.with_model.isEnabled()
