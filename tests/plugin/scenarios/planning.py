"""Scenarios on the Sites, Works and Export tabs."""

from pathlib import Path

from qgis.core import QgsProject, QgsVectorLayer
from qgis.PyQt.QtWidgets import QScrollArea
from qgis.utils import iface

from scenarios.driving import click, column, idle, layer, open_dock, open_results, pause, shot, wait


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
    return {"exported": exported, "layouts": layouts, "layers_offered_as_roads": dock.audit.form.roads.layer.count()}


def rank_through_processing(results):
    dock = open_results(results)
    dock.tabs.setCurrentWidget(dock.export)
    __import__("processing").run("egarsa:rank", {"INPUT": results, "WINDOW": 100})
    wait(lambda: dock.export.window_m.value() == 100)
    return dock.export.summary.text()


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


def learn_from_reviews(reviewed):
    dock = open_results(reviewed)
    dock.tabs.setCurrentWidget(dock.works)
    box, seen = dock.works.learning, {"before": column("Frames", "risk")}
    seen["can_undo"] = [box.undo.isEnabled()]
    for name in ("try_it", "apply", "undo"):
        click(getattr(box, name))
        idle(dock)
        seen[name] = [box.outcome.text(), column("Frames", "risk")]
        seen["can_undo"].append(box.undo.isEnabled())
        dock.works.findChild(QScrollArea).ensureWidgetVisible(box)
        shot(f"learn-{name}")
    return seen
