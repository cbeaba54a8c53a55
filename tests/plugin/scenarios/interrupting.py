"""Scenarios in which the user does two things at once, or has two audits open."""

import shutil
from pathlib import Path

import processing
import qgis.utils
from qgis.core import QgsFeature, QgsField, QgsProject, QgsSettings, QgsVectorLayer
from qgis.PyQt.QtCore import QMetaType, Qt
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication
from qgis.utils import iface

from scenarios.driving import PLUGIN, click, idle, layer, open_dock, open_results, pause, shot, wait
from scenarios.reviewing import open_review_window


def groups_shown():
    return [group.name() for group in QgsProject.instance().layerTreeRoot().findGroups() if group.isVisible()]


def two_audits(results):
    dock, first = open_results(results), Path(results)
    second, seen = Path(shutil.copy(first, first.with_name("second.gpkg"))), {}
    dock.works.rates.setFilePath(str(first.with_name("rates of the first.csv")))
    dock.export.rerank.click()
    dock.session.open(second)
    idle(dock)
    pause(400)
    seen["after_a_task_on_the_first"] = [dock.windowTitle(), groups_shown(), dock.works.rates.filePath()]
    dock.session.open(first)
    seen["back"] = [dock.windowTitle(), groups_shown()]
    shot("two-audits")

    for group in QgsProject.instance().layerTreeRoot().findGroups():
        group.setItemVisibilityChecked(group.name() == "second")
    canvas = iface.mapCanvas()
    spot = dock.session.to_map().transform(dock.session.results.geometry("frames", {"fid": 3}).asPoint())
    click(canvas.viewport(), canvas.getCoordinateTransform().transform(spot).toQPointF().toPoint())
    seen["clicked"] = dock.session.results.path.name
    idle(dock)
    second.rename(second.with_name("moved.gpkg"))
    dock.session.refresh()
    return seen | {"after_a_move": [dock.session.results, "moved" in iface.messageBar().currentItem().text()]}


def budget_from_processing(results):
    dock, folder = open_results(results), Path(results).parent
    dock.session.tasks.ask(["rates", f"--output={folder / 'blank.csv'}"], lambda *_: None)
    idle(dock)
    header, *rows = (folder / "blank.csv").read_text("utf-8-sig").splitlines()
    (folder / "priced.csv").write_text("\n".join([header, *(f"{row}1000" for row in rows)]), "utf-8")
    parameters = {"RATES": str(folder / "priced.csv"), "BUDGET": 50_000, "OUTPUT": str(folder / "budget.csv")}
    processing.run("egarsa:works", {"INPUT": results, **parameters})
    pause(500)
    return dock.works.budget.value()


def rank_while_editing(results):
    def rank(**parameters):
        processing.run("egarsa:rank", {"INPUT": results, **parameters})
        dock.session.refresh()
        return dock.session.results.settings()["weight"]

    dock, sites, errors = open_results(results), layer("Stretches"), []
    school = QgsVectorLayer("Point?crs=EPSG:4326", "school", "memory")
    feature = QgsFeature()
    feature.setGeometry(dock.session.results.geometry("frames", {"fid": 3}))
    school.dataProvider().addFeature(feature)
    processing.run("egarsa:context", {"INPUT": results, "LAYER": school, "NAME": "schools"})
    seen = {"weights": [rank(WEIGHT_FIELD="schools"), rank(WINDOW=200), rank(WEIGHT_FIELD=None)]}
    sites.setReadOnly(False)
    sites.startEditing()
    sites.addAttribute(QgsField("tender", QMetaType.Type.QString))
    dock.session.tasks.ask(["review", results, "--site=any", "--status=open"], lambda _, error: errors.append(error))
    dock.session.tasks.algorithm("rank", {"INPUT": results}, lambda _, error: errors.append(error))
    wait(lambda: len(errors) == 2)
    sites.rollBack()
    return seen | {"refusals": errors}


def edit_during_a_ranking(results):
    dock, sites = open_results(results), layer("Stretches")
    sites.setReadOnly(False)
    sites.dataProvider().addAttributes([QgsField("tender", QMetaType.Type.QString)])
    sites.updateFields()
    first = next(sites.getFeatures())
    # The engine has begun, so the edit comes too late to be refused.
    dock.session.tasks.ask(["review", results, f"--site={first['site_id']}", "--status=dismissed"], lambda *_: None)
    sites.startEditing()
    sites.changeAttributeValue(first.id(), sites.fields().indexOf("tender"), "T-1")
    idle(dock)
    is_saved = sites.commitChanges()
    sites.rollBack()
    dock.session.refresh()
    return [is_saved, [row["site_id"] for row in dock.session.results.rows("stretches") if row["tender"]]]


def roads_are_remembered(roads):
    def add(name):
        copy = Path(roads).with_name(f"{name}.geojson")
        copy.write_text(Path(roads).read_text().replace('"properties": {}', '"properties": {"ref": "N1", "km": 2}'))
        return QgsProject.instance().addMapLayer(QgsVectorLayer(str(copy), name))

    def shown():
        chosen = form.parameters()
        return [form.roads.layer.currentText(), *map(chosen.get, names), chosen["INPUT"].selectedFeaturesOnly]

    form, names = open_dock().audit.form, ("ROAD_FIELD", "START_FIELD")
    unrelated, first, second = map(add, "abc")
    form.roads.layer.setLayer(first)
    form.roads.selected.setChecked(True)
    for name, field in zip(names, ("ref", "km"), strict=True):
        form.roads.columns[name].setField(field)
    QgsProject.instance().removeMapLayer(unrelated)
    seen = [shown()]
    for own in (second, first):
        form.roads.layer.setLayer(own)
        own.setSubsetString("ref = 'N1'")
        form.fill({"SERVER": "http://me:word@localhost/v1"})  # pragma: allowlist secret
        form.remember()
        seen.append(shown())
    QgsProject.instance().clear()
    qgis.utils.reloadPlugin(PLUGIN)
    form = open_dock().audit.form
    for name in "abc":
        add(name)
    seen += [shown(), form.fault(), form.fields["SERVER"].text()]
    QgsProject.instance().removeMapLayer(form.roads.layer.currentLayer())
    seen.append([*shown(), form.roads.columns["ROAD_FIELD"].count()])
    for name in ("north", "south"):
        district = QgsVectorLayer(f"{Path(roads).with_name('a.geojson')}|subset=ref <> '{name}'", name)
        form.roads.layer.setLayer(QgsProject.instance().addMapLayer(district))
    form.remember()
    again = type(form)()
    seen.append(again.roads.layer.currentText())
    choice, (north,) = again.roads, QgsProject.instance().mapLayersByName("north")
    choice.selected.setChecked(True)
    choice.layer.setLayer(north)
    choice.selected.setChecked(False)
    choice.layer.setLayer(district)
    seen.append(choice.selected.isChecked())
    choice.layer.setLayer(QgsProject.instance().mapLayersByName("c")[0])
    choice.layer.activated.emit(choice.layer.currentIndex())
    add("a")
    seen.append(choice.layer.currentText())
    QgsSettings().remove("egarsa/roads")
    return seen


def review_while_saving(results):
    dock = open_results(results)
    review = dock.inspect.review
    dock.session.go_to(dock.session.results.row("frames", fid=4))
    for risk in ("Medium", "Low"):
        review.risk.setCurrentText(risk)
        click(review.save)
        click(review.save)
        dock.inspect.forward.trigger()
    # The frame in view changes under the reviewer's hands, as it does when the model answers.
    review.risk.setCurrentText("Medium")
    review.note.setText("Newly widened")
    idle(dock)
    said = review.why.text()
    change = ["review", results, dock.session.frame["frame_id"], "--risk=High", "--hazard=drainage=Low"]
    dock.session.tasks.ask(change, lambda *_: dock.session.refresh())
    idle(dock)
    return [said, review.risk.currentText(), review.note.text(), review.hazards["h_drainage"].currentText()]


def site_verdicts_by_keyboard(results):
    def press(key):
        QApplication.setActiveWindow(window)
        QTest.keyClick(window, key)
        idle(dock)
        return window.progress.text()

    def statuses():
        return [verdict["status"] for verdict in window.results.rows("verdicts")]

    dock, window = open_review_window(results)
    dock.tabs.setCurrentWidget(dock.sites)
    while not window.site:
        QTest.keyClick(window, Qt.Key.Key_Right)
    seen, site_id = {}, window.site["site_id"]
    seen["dismissed"] = press("d")
    QApplication.setActiveWindow(iface.mainWindow())
    pause(100)
    seen["listed_as_open"] = site_id in [site["site_id"] for site in dock.sites.list.sites if site["status"] == "open"]
    seen["undone"] = [press(Qt.Key.Key_Backspace), statuses()]

    # The engine cannot write for a while, and then it can.
    window.saver.results = Path(results).with_name("absent.gpkg")
    seen["failed"] = press("c")
    window.saver.results = Path(results)
    dock.session.open(Path(shutil.copy(results, Path(results).with_name("elsewhere.gpkg"))))
    wait(lambda: not isinstance(window.photo.picture(), str))
    seen["tried_again"] = [press("3"), statuses()]
    window.close()
    return seen


def verdicts_on_moved_sites(results):
    def move(site):
        """Somebody else's reviews, of which the dock knows nothing, take the site's first segment off it."""
        frames = window.results.rows("frames", road=site["road"])
        ids = [own["frame_id"] for own in frames if site["from_m"] <= own["chain_m"] < site["from_m"] + 100]
        sheet = Path(results).with_suffix(".csv")
        sheet.write_text("frame_id,verdict\n" + "".join(f"{own},Low\n" for own in ids))
        dock.session.tasks.ask(["review", results, f"--from={sheet}"], lambda *_: None)
        idle(dock)

    def press(key):
        QApplication.setActiveWindow(window)
        QTest.keyClick(window, key)
        idle(dock)

    dock, window = open_review_window(results)
    dock.tabs.setCurrentWidget(dock.sites)
    while not (window.site and window.site["length_m"] > 100):
        QTest.keyClick(window, Qt.Key.Key_Right)
    site, page = window.site, dock.sites
    page.priority.setCurrentIndex(3)
    page.table.selectRow([own["site_id"] for own in page.list.sites].index(site["site_id"]))
    move(site)
    page.decide("dismissed")
    press("d")
    shot("review-window-site-moved", window)
    seen = {"name": site["site_name"], "tab": page.outcome.text(), "window": window.progress.text()}
    wait(lambda: not isinstance(window.photo.picture(), str))
    press("3")
    seen["verdicts"] = window.results.rows("verdicts")
    window.saver.moved.clear()
    window.close()
    return seen
