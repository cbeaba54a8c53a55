"""Scenarios on the Audit tab."""

from pathlib import Path

import qgis.utils
from qgis.core import QgsApplication, QgsProject
from qgis.PyQt.QtCore import (
    QObject,
    pyqtSlot,
)
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QMessageBox

from scenarios.driving import PLUGIN, click, column, engines, fill_form, idle, layer, open_dock, shot, wait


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


def audit_a_few_frames(roads, **fields):
    dock = open_dock()
    fill_form(dock, roads, **fields | {"MAX_FRAMES": 5, "OUTPUT": str(Path(roads).with_name("few.gpkg"))})
    click(dock.audit.run)
    idle(dock)
    return [column("Frames", "status").count("audited"), dock.audit.run.text()]
