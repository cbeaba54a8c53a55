"""The report: two pages with the decision, a sheet for each of the first sites, and an appendix."""

from __future__ import annotations

from pathlib import Path

from qgis.core import Qgis, QgsLayoutExporter, QgsMapLayer, QgsProcessingException, QgsProject
from qgis.PyQt.QtCore import Qt

from ..results import Results, Row
from ..words import tr
from .appendix import Appendix
from .decision import FIRST_SITES, Decision
from .maps import Maps
from .pages import BOTTOM, FAINT, LEFT, WIDTH, Pages, shortened, text_format
from .sheets import Sheets


class Report:
    def __init__(
        self,
        results: Results,
        project: QgsProject,
        background: QgsMapLayer | None,
        site_ids: set[str] | None,
        facts: Row,
    ) -> None:
        """With `site_ids`, the report is on those sites alone. `facts` are the engine's figures."""
        run = facts["run"]
        if run is None or not results.overview()["assessed_km"]:
            raise QgsProcessingException(
                tr("Nothing in {0} has been audited yet, so there is nothing to report.").format(results.path.name)
            )
        self.results, self.project, self.run = results, project, run
        # A network has many thousands of sites, so whole rows are read only for those that are printed.
        ranked = results.rows("stretches", ["site_id", "road", "status"])
        self.sites = [site for site in ranked if site_ids is None or site["site_id"] in site_ids]
        self.pages = Pages(project)
        self.maps = Maps(results, project, self.pages, background)
        self.name, self.facts = "", facts

    def build(self, title: str, sheets: int) -> None:
        ids = [site["site_id"] for site in self.sites]
        printed = self.results.rows("stretches", site_id=ids[: max(sheets, FIRST_SITES)])
        first = printed[:FIRST_SITES]
        Decision(self.results, self.run, self.sites, first, self.facts, self.pages, self.maps).add(title)
        for site in printed[:sheets]:
            Sheets(self.results, self.pages, self.maps).add(
                site, [work for work in self.facts["works"]["table"] if work["site_id"] == site["site_id"]]
            )
        roads = [site["road"] for site in self.sites]
        Appendix(self.results, self.run, roads, self.facts["totals"], self.pages, self.maps).add()
        self._footers(title)
        # A layout that is there may hold the user's edits.
        manager, self.name, number = self.project.layoutManager(), title or tr("Report"), 1
        while manager.layoutByName(self.name):
            number += 1
            self.name = f"{title} ({number})"
        self.pages.layout.setName(self.name)
        self.pages.layout.undoStack().blockCommands(False)
        manager.addLayout(self.pages.layout)

    def save(self, path: Path) -> None:
        settings, unfinished = QgsLayoutExporter.PdfExportSettings(), path.with_name(f".{path.name}")
        settings.appendGeoreference = settings.exportMetadata = False
        # So that it can be searched and copied.
        settings.textRenderFormat = Qgis.TextRenderFormat.AlwaysText
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if (
                QgsLayoutExporter(self.pages.layout).exportToPdf(str(unfinished), settings)
                != QgsLayoutExporter.ExportResult.Success
            ):
                raise OSError
            # Qt reports success even where the disk has cut the file short.
            if not unfinished.read_bytes().rstrip().endswith(b"%%EOF"):
                raise OSError
            unfinished.replace(path)
        except OSError as error:
            unfinished.unlink(missing_ok=True)
            cause = error.strerror or tr("the disk may be full")
            raise QgsProcessingException(tr("{0} could not be written: {1}.").format(path, cause)) from error

    def _footers(self, title: str) -> None:
        style, count = text_format(7, colour=FAINT), self.pages.page + 1
        words = shortened(
            tr("{0} · Screening by the model {1}, not an audit on site").format(title, self.run["model"]), WIDTH - 25, 7
        )
        for page in range(count):
            self.pages.label(words, style, LEFT, BOTTOM + 6, WIDTH - 25, 5, page=page)
            number = self.pages.label("", style, LEFT + WIDTH - 25, BOTTOM + 6, 25, 5, page=page)
            # Expressions, so that they stay right when the user adds a page.
            number.setText("[% @layout_page %] / [% @layout_numpages %]")
            number.setHAlign(Qt.AlignmentFlag.AlignRight)
