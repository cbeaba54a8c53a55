"""The report's first two pages: where to go first, and how sure that is. They use no technical terms."""

from __future__ import annotations

from dataclasses import dataclass

from qgis.PyQt.QtCore import QDate, Qt

from ..results import Results, Row
from ..words import common_hazards, estimate_text, how_sure, interval_note, priority_note, status_name, tr
from .maps import Maps
from .pages import BOTTOM, FAINT, LEFT, SMALL_PT, WIDTH, Pages

FIRST_SITES = 10
LEGEND_HEIGHT = 18


@dataclass
class Decision:
    results: Results
    run: Row
    sites: list[Row]
    pages: Pages
    maps: Maps

    def add(self, title: str) -> None:
        overview = self.results.overview()
        self._opening(title, overview)
        self._map()
        self.pages.new_page()
        if self.sites:
            self._first_sites(overview)
        self.pages.heading(tr("How sure this is"))
        self.pages.text(how_sure(overview))
        self.pages.text(interval_note())

    def _opening(self, title: str, overview: Row) -> None:
        pages, today = self.pages, QDate.currentDate().toString(Qt.DateFormat.ISODate)
        pages.new_page()
        pages.text(title, 22, bold=True, after=0)
        pages.text(tr("{0} · {1:,.2f} km of road").format(today, overview["length_km"]), colour=FAINT, after=3)
        if self.sites:
            names = "; ".join(f"{site['rank']}. {site['site_name']}" for site in self.sites[:3])
            pages.text(tr("Go first to: {0}.").format(names), 11, bold=True)
            finding = tr("Of the {0:,.2f} km assessed, {1:,.2f} km have priority 1, and {2:,.2f} km priority 2.")
            pages.text(
                f"{finding.format(overview['assessed_km'], *overview['priority_km'])} {priority_note()}", after=1
            )
        else:
            finding = tr("All of the {0:,.2f} km assessed rate Low, so there are no sites to rank.")
            pages.text(finding.format(overview["assessed_km"]), 11, bold=True)
        if len(self.sites) < (ranked := sum(overview["priority_sites"])):
            chosen = tr("This report is on {0:,} chosen site(s) of the {1:,} that are ranked.")
            pages.text(chosen.format(len(self.sites), ranked), after=1)
        if (unseen_km := overview["length_km"] - overview["assessed_km"]) > 0.001:
            pages.text(
                tr("{0:,.2f} km could not be assessed, and must not be taken for safe.").format(unseen_km), after=1
            )
        if self.run["outcome"] != "finished":
            pages.text(tr("The audit was stopped before its end, so priorities may still change."), bold=True, after=1)
        screening = tr(
            "This is screening from photos, which tells auditors where to go. It does not replace an audit on site."
        )
        pages.text(f"{screening} " + tr("Model: {0}. {1}").format(self.run["model"], self.run["scope"]), after=3)

    def _map(self) -> None:
        pages, height = self.pages, BOTTOM - self.pages.y - LEGEND_HEIGHT
        extent = self.results.layer("segments").extent()
        view = self.maps.draw(extent, ["stretches", "segments"], LEFT, pages.y, WIDTH, height, margin=1.12)
        self.maps.label_sites(view, self.sites[:FIRST_SITES])
        self.maps.legend(view, pages.y + height + 1)

    def _first_sites(self, overview: Row) -> None:
        pages, first = self.pages, self.sites[:FIRST_SITES]
        pages.heading(tr("Where to go first"))
        columns = [
            (tr("Rank"), 11.0),
            (tr("Site"), 50),
            (tr("m"), 10),
            (tr("Estimate"), 24),
            (tr("Worst tenth"), 19),
            (tr("What sets it apart"), 60),
        ]
        rows = [
            [
                f"{site['rank']}{'*' if site['evidence'] == 'thin' else ''}",
                site["site_name"] + ("" if site["status"] == "open" else f" ({status_name(site['status'])})"),
                f"{site['length_m']:.0f}",
                estimate_text(site),
                "" if site["p_top"] is None else f"{site['p_top']:.0%}",
                site["hazards"] or tr("Only the common hazards"),
            ]
            for site in first
        ]
        pages.table(columns, rows, numbers=(0, 2, 4))
        notes = [
            tr(
                "The estimate is a score from 0 to 100, with its 90% interval. “Worst tenth” is the chance that the "
                "site is among the worst tenth of this road."
            ),
            common_hazards(overview),
        ]
        if any(site["evidence"] == "thin" for site in first):
            notes.append(tr("* Few frames show this site."))
        if weight := self.results.settings()["weight"]:
            notes.append(tr("The ranking also allows for {0}.").format(weight))
        if spots := self.results.layer("spots").featureCount():
            notes.append(
                tr("Rare severe hazards are at {0:,} spot(s), whatever the priority: see the appendix.").format(spots)
            )
        pages.text(" ".join(filter(None, notes)), SMALL_PT, colour=FAINT)
