"""What the report says, section by section."""

from __future__ import annotations

import json
from collections import defaultdict
from pathlib import Path

from qgis.core import Qgis, QgsLayoutExporter, QgsMapLayer, QgsProcessingException, QgsProject
from qgis.PyQt.QtCore import QDate, Qt

from ..results import Results, Row
from ..strip import Strip, road_segments
from ..words import CATEGORIES, LEVELS, hazard_names, level_name, tr
from .maps import CHART_HEIGHT, Maps, chart_png
from .pages import BOTTOM, FAINT, LEFT, SMALL_PT, WIDTH, Pages, shortened, text_format
from .sheets import Sheets

CHARTED_ROADS = 6
LISTED_STRETCHES = 500
LOWEST_MAP = 120
SUMMARISED_STRETCHES = 3


class Report:
    def __init__(self, results: Results, project: QgsProject, background: QgsMapLayer | None) -> None:
        self.results, self.project = results, project
        self.segments = results.rows(
            "segments",
            ["road", "from_m", "to_m", "risk", "status", "credit", "rank", "n_frames", "n_reviewed", *CATEGORIES],
        )
        run = results.last_run()
        if run is None or not any(segment["risk"] for segment in self.segments):
            raise QgsProcessingException(
                tr("Nothing in {0} has been audited yet, so there is nothing to report.").format(results.path.name)
            )
        self.run, self.stretches = run, results.rows("stretches")
        self.pages = Pages(project)
        self.maps = Maps(results, project, self.pages, background)
        self.name = ""

    def build(self, title: str, sheets: int) -> None:
        self._summary(title)
        self._map()
        self._charts()
        if self.stretches:
            self._ranking()
        for stretch in self.stretches[:sheets]:
            Sheets(self.results, self.segments, self.pages, self.maps).add(stretch)
        self._method()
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
            unfinished.replace(path)
        except OSError as error:
            unfinished.unlink(missing_ok=True)
            raise QgsProcessingException(
                tr("{0} could not be written. Is it open in another program?").format(path)
            ) from error

    def _km(self, field: str, value: object) -> float:
        return sum(s["to_m"] - s["from_m"] for s in self.segments if s[field] == value) / 1000

    def _summary(self, title: str) -> None:
        pages = self.pages
        km = {level: self._km("risk", level) for level in (*reversed(LEVELS), None)}
        whole, roads = sum(km.values()), len({segment["road"] for segment in self.segments})
        pages.new_page()
        pages.text(title, 22, bold=True, after=0)
        pages.text(
            tr("{0} · Roads: {1:,} · {2:,.2f} km").format(
                QDate.currentDate().toString(Qt.DateFormat.ISODate), roads, whole
            ),
            colour=FAINT,
            after=4,
        )
        if self.stretches:
            finding = tr("{0:,.2f} km of the {1:,.2f} km assessed rate High. Stretches ranked: {2:,}.")
            pages.text(finding.format(km["High"], whole - km[None], len(self.stretches)), 11, bold=True)
        else:
            finding = tr("None of the {0:,.2f} km assessed rates High, so there are no stretches to rank.")
            pages.text(finding.format(whole - km[None]), 11, bold=True)
        if km[None]:
            pages.text(tr("{0:,.2f} km could not be assessed, and must not be taken for safe.").format(km[None]))
        if partial := self._km("status", "partial"):
            pages.text(
                tr("{0:,.2f} km are only partly assessed, and may be worse than they are rated.").format(partial)
            )
        if self.run["outcome"] != "finished":
            pages.text(tr("The audit was stopped before its end."), bold=True)
        pages.text(
            tr("This is screening from photos, which tells auditors where to go. It does not replace an audit on site.")
        )
        pages.text(tr("Model: {0}. {1}").format(self.run["model"], self.run["scope"]))

        if self.stretches:
            pages.heading(tr("Where to go first"))
            self._stretch_table(self.stretches[:SUMMARISED_STRETCHES])
        pages.heading(tr("Road by risk"))
        rows = [[level_name(level), f"{length:,.2f}", f"{length / whole:.0%}"] for level, length in km.items()]
        pages.table([(tr("Risk"), 62), (tr("km"), 28), (tr("Share"), 28)], rows, numbers=(1, 2))
        pages.heading(tr("Hazards"), followed_by=70)
        counts = {field: sum(segment[field] in LEVELS for segment in self.segments) for field in CATEGORIES}
        rows = [
            [
                hazard_names()[field],
                f"{counts[field]:,}",
                *(f"{self._km(field, level):,.2f}" for level in reversed(LEVELS)),
            ]
            for field in sorted(filter(counts.get, counts), key=lambda f: (-self._km(f, "High"), -counts[f]))
        ]
        severities = [(tr("{0}, km").format(level_name(level)), 28.0) for level in reversed(LEVELS)]
        pages.table([(tr("Hazard"), 62), (tr("Segments with it"), 28), *severities], rows, numbers=(1, 2, 3, 4))
        absent = ", ".join(hazard_names()[field] for field in counts if not counts[field])
        unreported = tr("Not reported anywhere: {0}.").format(absent) + " " if absent else ""
        pages.text(unreported + tr("A hazard that is not reported may still be there."), SMALL_PT, colour=FAINT)

    def _map(self) -> None:
        pages, extent = self.pages, self.results.layer("segments").extent()
        pages.new_page()
        pages.heading(tr("Map of risk"))
        # As tall as the roads need, so that a corridor from west to east leaves room for its chart.
        height = min(max(WIDTH * extent.height() / max(extent.width(), 1e-9), LOWEST_MAP), BOTTOM - pages.y - 20)
        view = self.maps.draw(extent, ["segments", "stretches"], LEFT, pages.y, WIDTH, height)
        self.maps.legend(view, pages.y + height + 1)
        pages.y += height + 20

    def _charts(self) -> None:
        pages = self.pages
        assessed: dict[str, float] = defaultdict(float)
        for segment in self.segments:
            assessed[segment["road"]] += (segment["to_m"] - segment["from_m"]) * bool(segment["risk"])
        longest = sorted(filter(assessed.get, assessed), key=lambda road: -assessed[road])
        roads = list(dict.fromkeys([stretch["road"] for stretch in self.stretches] + longest))[:CHARTED_ROADS]
        pages.heading(tr("Along the road"), followed_by=CHART_HEIGHT + 14)
        which = (
            tr("These are the {0} most urgent of the {1:,} roads assessed.").format(len(roads), len(longest))
            if len(longest) > len(roads)
            else ""
        )
        pages.text(
            tr("The height of a bar in the top band is the score, from 0 to 100. Chainage is in km+m.") + f" {which}",
            SMALL_PT,
            colour=FAINT,
        )
        for road in roads:
            pages.need(CHART_HEIGHT + 7)
            pages.text(shortened(road, WIDTH, 10, True), 10, bold=True, after=1)
            pages.picture(chart_png(Strip.whole(road_segments(self.results, road))), LEFT, pages.y, WIDTH, CHART_HEIGHT)
            pages.y += CHART_HEIGHT + 5

    def _ranking(self) -> None:
        pages, weight = self.pages, self.results.settings()["weight"]
        pages.heading(tr("High-risk stretches, ranked"), followed_by=40)
        rule = tr("Ranked by score × {0}.").format(weight) if weight else tr("Ranked by score, then by severe hazards.")
        more = tr("The first {0} are listed; an export has them all.").format(LISTED_STRETCHES) * (
            len(self.stretches) > LISTED_STRETCHES
        )
        pages.text(f"{rule} {more}", SMALL_PT, colour=FAINT)
        self._stretch_table(self.stretches[:LISTED_STRETCHES])

    def _stretch_table(self, stretches: list[Row]) -> None:
        pages, weight = self.pages, self.results.settings()["weight"]
        weighted = [(tr("Weight"), 16.0)] * bool(weight)
        columns = [
            (tr("Rank"), 11.0),
            (tr("Road"), 31),
            (tr("Chainage"), 32),
            (tr("m"), 10),
            (tr("Score"), 12),
            (tr("Frames"), 14),
            *weighted,
        ]
        rows = [
            [
                *(
                    str(s["rank"]),
                    s["road"],
                    s["chainage"],
                    f"{s['length_m']:.0f}",
                    f"{s['score']:.1f}",
                    f"{'*' * (s['evidence'] == 'thin')}{s['n_frames']}",
                ),
                *([f"{s['weight']:,.6g}"] if weight else []),
                s["hazards"] or "",
            ]
            for s in stretches
        ]
        columns.append((tr("Main hazards"), WIDTH - sum(width for _, width in columns)))
        pages.table(columns, rows, numbers=(0, *range(3, len(columns) - 1)))
        if any(s["evidence"] == "thin" for s in stretches):
            pages.text(tr("* Thin evidence: one frame, or under 50 m. These rank last."), SMALL_PT, colour=FAINT)

    def _method(self) -> None:
        pages, run, settings = self.pages, self.run, json.loads(self.run["settings"])
        pages.new_page()
        pages.heading(tr("Method"))
        method = tr(
            "Stations stand every {spacing_m:g} m along each road. At each, a vision-language model audited a "
            "street-level photo for twelve kinds of hazard, and rated its risk Low, Medium or High. A segment of "
            "{segment_m:g} m takes the risk of its worst frame. Its score, from 0 to 100, is the mean of its frames' "
            "scores; a frame's is the model's probability of High plus half that of Medium. Scores rank places. They "
            "are not chances of a crash."
        )
        pages.text(method.format(**settings))
        stretches = tr(
            "Neighbouring High segments form a stretch, and a run longer than {0:g} m is cut into its worst parts. "
            "No stretch spans road that was not assessed. People reviewed {1:,} of the {2:,} rated frames, and their "
            "verdict replaces the model's."
        )
        totals = [sum(segment[name] for segment in self.segments) for name in ("n_reviewed", "n_frames")]
        pages.text(stretches.format(self.results.settings()["window_m"], *totals))
        pages.heading(tr("The model, and its limits"))
        pages.text(tr("{model} (revision {revision}, precision {precision}). {scope}").format(**run))
        pages.text(run["quality"])
        pages.text(
            tr(
                "A photo shows one direction at one moment, by day, and the road may have changed since. It does not "
                "show speeds, traffic or crashes, and shows little of drainage and skid resistance. The advice is "
                "the model's, and needs an engineer's judgement. This report gives no star rating, and no estimate "
                "of lives saved."
            )
        )
        pages.heading(tr("Credits"))
        names = sorted({name for segment in self.segments for name in (segment["credit"] or "").split("; ") if name})
        dates = sorted(
            f["captured"] for f in self.results.rows("frames", ["captured", "risk"]) if f["risk"] and f["captured"]
        )
        taken = (
            tr("Dates: {0}.").format(" – ".join(dict.fromkeys((dates[0], dates[-1]))))
            if dates
            else tr("Its dates are unknown.")
        )
        pages.text(tr("Imagery: {0}.").format("; ".join(names) or tr("no credit is recorded")) + f" {taken}")
        for layer in self.maps.background:
            pages.text(tr("Map background: {0}.").format(" ".join(layer.metadata().rights()) or layer.name()))
        pages.text(
            tr(
                "Made with EG-ARSA for QGIS {0}, an independent implementation of the method of Chowdhury and "
                "Hossain (arXiv 2608.23563). The hazard categories are those of Bangladesh's Local Government "
                "Engineering Department."
            ).format(run["engine"])
        )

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
