"""The Audit tab: plan, run, cancel and continue."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingException, QgsVectorLayer
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QWidget

from ..engine import Event
from ..environment import stored_password
from ..layers import layers_of
from ..options import TABLE
from ..sample import sample_folder, unpack_sample
from ..words import duration, tr
from .audit_form import AuditForm
from .progress import Progress
from .session import Session
from .widgets import Text, button, fill_page, row, value_of

# The map follows a run this often, or less often where redrawing is slow.
REFRESH_MS, REFRESH_PAUSE = 1000, 10


class AuditPage(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.form = session, AuditForm()
        self.outcome, self.warnings, self.progress = Text(bold=True), Text(), Progress()
        self.plan, self.run = (
            button(tr("Plan"), lambda: self._start("plan")),
            button(tr("Run"), lambda: self._start("audit")),
        )
        self.plan.setToolTip(tr("Show coverage, cost and time. Nothing is billed."))
        self.actions_row = row(self.plan, self.run)
        self.area = fill_page(self, [self.form.widget, self.outcome, self.warnings], [self.progress, self.actions_row])
        self.output, self.is_shown = Path(), False
        self.done: Event | None = None
        self.refresher = QTimer(self)
        self.refresher.setSingleShot(True)
        self.refresher.timeout.connect(self._refresh)
        self.pause_ms = 0
        session.changed.connect(self._name_the_button)
        session.layers_added.connect(self.form.roads.hide_result_layers)
        session.cleared.connect(lambda: setattr(self, "is_shown", True))
        self.form.fields["OUTPUT"].fileChanged.connect(self._name_the_button)

    def keys(self) -> dict[str, str]:
        ids = {name: value_of(self.form.fields[name]) for name in self.form.key_names()}
        return {f"EGARSA_{name}": stored_password(config_id) for name, config_id in ids.items() if config_id}

    def try_sample(self, with_model: bool) -> None:
        folder = unpack_sample()
        if not with_model:
            self.session.open(folder / "audit.gpkg")
            return
        if self.progress.feedback:
            return
        roads = next(iter(layers_of(folder / "road.geojson", self.session.project)), None)
        roads = roads or self.session.project.addMapLayer(
            QgsVectorLayer(str(folder / "road.geojson"), tr("Sample road"))
        )
        self.form.reset()
        self.form.roads.layer.setLayer(roads)
        self.form.roads.selected.setChecked(False)
        self.form.roads.columns["ROAD_FIELD"].setField("name")
        paths = {"PHOTO_TABLE": "photos.csv", "MODEL": "student", "OUTPUT": "my-audit.gpkg"}
        self.form.fill(
            {"IMAGERY": TABLE, "DEVICE": "cpu", **{name: str(folder / file) for name, file in paths.items()}}
        )
        self._start("audit")

    def _start(self, name: str) -> None:
        self.warnings.say("")
        self._tell(self.form.fault())
        if self.outcome.text():
            return
        parameters = self.form.parameters()
        # The sample's model knows only drawings, so it must not be there next time, over real roads.
        if sample_folder() not in Path(parameters["OUTPUT"]).parents:
            self.form.remember()
        self.output, self.is_shown, self.done, self.pause_ms = Path(parameters["OUTPUT"]), False, None, 0
        feedback = self.session.tasks.algorithm(name, parameters, self._finish)
        feedback.heard.connect(self._heard)
        self.progress.follow(feedback)
        self.form.widget.setEnabled(False)
        self.actions_row.hide()

    def _heard(self, event: Event) -> None:
        if event["event"] == "written" and not self.refresher.isActive():
            self.refresher.start(self.pause_ms)
        elif event["event"] == "warning" and event["code"] not in ("model_notice", "terms"):
            # Those two are on the form, and were accepted.
            self.warnings.say(f"{self.warnings.text()}\n{event['message']}".strip())
        elif event["event"] == "done":
            self.done = event

    def _refresh(self) -> None:
        started = time.monotonic()
        try:
            if not self.is_shown:
                self.session.open(self.output)
            elif self.session.results and self.session.results.path == self.output.resolve():
                self.session.refresh()
        except QgsProcessingException as error:
            self.warnings.say(str(error))
        self.is_shown = True
        self.pause_ms = max(REFRESH_MS, int(1000 * REFRESH_PAUSE * (time.monotonic() - started)))

    def _finish(self, _: Any, error: str) -> None:
        cancelled = bool(self.progress.feedback and self.progress.feedback.isCanceled())
        self.progress.end()
        self.form.widget.setEnabled(True)
        self.form.fill({"OVERWRITE": False})
        self.actions_row.show()
        if self.is_shown or self.refresher.isActive():
            self.refresher.stop()
            self._refresh()
        summary = ""
        if self.done:
            summary = _plan_text(self.done["plan"]) if "plan" in self.done else _run_text(self.done["counts"])
        if cancelled and (self.is_shown or not error):
            error = tr("Stopped. Every answer so far is kept.") if self.is_shown else tr("Cancelled.")
        self._tell(f"{summary}\n{error}".strip())

    def _tell(self, text: str | None) -> None:
        self.outcome.say(text)
        # Once the label has its size.
        QTimer.singleShot(50, self._scroll_to_outcome)

    def _scroll_to_outcome(self) -> None:
        if self.outcome.text():
            bar = self.area.verticalScrollBar()
            bar.setValue(min(bar.maximum(), self.outcome.y()))

    def _name_the_button(self, *_: object) -> None:
        results = self.session.results
        run = (
            results.last_run()
            if results and results.path == Path(value_of(self.form.fields["OUTPUT"])).resolve()
            else None
        )
        self.run.setText(tr("Continue") if run and (run["outcome"] != "finished" or run["failed"]) else tr("Run"))


def _plan_text(plan: dict[str, Any]) -> str:
    lines = [tr("{0:,.2f} km of road, with {1:,} stations.").format(plan["length_km"], plan["stations"])]
    if plan["covered_km"] is None:
        lines.append(tr("No imagery was chosen, so coverage is unknown."))
    else:
        lines.append(
            tr("Imagery covers {0:,.2f} km ({1:.0%}).").format(
                plan["covered_km"], plan["covered_km"] / plan["length_km"]
            )
        )
        if plan["oldest"]:
            lines.append(tr("It dates from {0} to {1}.").format(plan["oldest"], plan["newest"]))
        bill = tr("{0:,} images to bill: at most USD {1:,.2f}, or {2:,.2f} with all of the month's free ones left.")
        lines.append(
            bill.format(plan["to_bill"], plan["most_usd"], plan["least_usd"])
            if plan["to_bill"]
            else tr("Nothing to bill.")
        )
    if plan["seconds"] is None:
        lines.append(
            tr("{0:,} frames to audit. The time is unknown until this model has run here.").format(plan["to_audit"])
        )
    else:
        lines.append(tr("{0:,} frames to audit, in about {1}.").format(plan["to_audit"], duration(plan["seconds"])))
    return "\n".join(lines)


def _run_text(counts: dict[str, int]) -> str:
    figures = tr("{audited:,} frames audited, {no_imagery:,} stations with no imagery, {unusable:,} frames unusable.")
    text = tr("{0} Another {1:,} frames are still to audit.") if counts["pending"] else tr("Finished: {0}")
    return text.format(figures.format(**counts), counts["pending"])
