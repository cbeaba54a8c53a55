"""The report's first two pages: where to go first, what it costs, and how sure that is. They use no technical terms."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from qgis.PyQt.QtCore import QDate, Qt

from ..results import Results, Row
from ..words import (
    CATEGORIES,
    against_crashes,
    common_hazards,
    estimate_text,
    hazard_names,
    how_sure,
    interval_note,
    money,
    priority_note,
    quantity_text,
    status_text,
    tr,
)
from .maps import Maps
from .pages import BOTTOM, FAINT, LEFT, SMALL_PT, WIDTH, Pages

FIRST_SITES = 10
# With more, the decision would not fit on two pages.
LISTED_TREATMENTS = 9
LEGEND_HEIGHT = 18
# These sites are ranked last, and get no works.
CLOSED = ("dismissed", "treated")


@dataclass
class Decision:
    results: Results
    run: Row
    # All the sites that the report is on, with their ids and status, and the whole rows of the first ones.
    sites: list[Row]
    first_sites: list[Row]
    facts: Row
    pages: Pages
    maps: Maps

    def add(self, title: str) -> None:
        overview = self.results.overview()
        self._opening(title, overview)
        self.pages.heading(tr("How sure this is"))
        self.pages.text(" ".join([how_sure(overview), against_crashes(self.facts["crash_check"])]), after=3)
        self._map()
        if self.sites:
            self.pages.new_page()
            self._site_table(overview)
            self._works()

    def _opening(self, title: str, overview: Row) -> None:
        pages, today = self.pages, QDate.currentDate().toString(Qt.DateFormat.ISODate)
        pages.new_page()
        pages.text(title, 22, bold=True, after=0)
        pages.text(tr("{0} · {1:,.2f} km of road").format(today, overview["length_km"]), colour=FAINT, after=3)
        if self.sites:
            to_visit = [site for site in self.first_sites if site["status"] not in CLOSED][:3]
            names = "; ".join(f"{site['rank']}. {site['site_name']}" for site in to_visit)
            advice = tr("Go first to: {0}.").format(names) if names else tr("These sites are all treated or dismissed.")
            pages.text(advice, 11, bold=True)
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
        self.maps.label_sites(view, self.first_sites)
        self.maps.legend(view, pages.y + height + 1)

    def _site_table(self, overview: Row) -> None:
        pages, first = self.pages, self.first_sites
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
                site["site_name"] + ("" if site["status"] == "open" else f" ({status_text(site)})"),
                f"{site['length_m']:.0f}",
                estimate_text(site),
                "" if site["p_top"] is None else f"{site['p_top']:.0%}",
                "; ".join((site["hazards"] or "").split("; ")[:2]) or tr("Only the common hazards"),
            ]
            for site in first
        ]
        pages.table(columns, rows, numbers=(0, 2, 4))
        notes = [
            tr(
                "The estimate is a score from 0 to 100, with its 90% interval. “Worst tenth” is the chance that the "
                "site is among the worst tenth of this road."
            ),
            interval_note(),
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

    def _works(self) -> None:
        pages, listed = self.pages, self.facts["works"]
        site_ids = [site["site_id"] for site in self.sites if site["status"] not in CLOSED]
        all_funded = {work["site_id"] for work in listed["table"] if work["funded"] == "yes"}
        funded = all_funded & set(site_ids)
        chosen = funded or set(site_ids[:FIRST_SITES])
        totals: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for work in (work for work in listed["table"] if work["site_id"] in chosen):
            totals[work["treatment"], work["unit"]].append(work)
        if not totals:
            return
        if not funded:
            title = tr("Works at these {0:,} site(s)")
        elif funded == all_funded:
            title = tr("Works at the {0:,} funded site(s)")
        else:
            title = tr("Works at {0:,} of the {1:,} funded sites")
        pages.heading(title.format(len(chosen), len(all_funded)))
        rows = []
        costliest = sorted(totals.items(), key=lambda item: -(_cost(item[1]) or 0))
        for (treatment, unit), works in costliest[:LISTED_TREATMENTS]:
            quantity = sum(work["quantity"] for work in works)
            rows.append([treatment, f"{len(works):,}", quantity_text(quantity, unit), money(_cost(works))])
        if others := [work for _, works in costliest[LISTED_TREATMENTS:] for work in works]:
            rows.append([tr("Other treatments"), "", "", money(_cost(others))])
        everything = _cost([work for works in totals.values() for work in works])
        rows.append(
            [tr("All"), f"{len(chosen):,}", "", tr("a rate is missing") if everything is None else money(everything)]
        )
        columns = [(tr("Treatment"), 90.0), (tr("Sites"), 20), (tr("Quantity"), 30), (tr("Cost"), 34)]
        pages.table(columns, rows, numbers=(1, 2, 3))
        if listed["budget"] is not None:
            text = tr("In order of rank, a budget of {0} funds {1:,} site(s), for {2}.")
            text = text.format(money(listed["budget"]), listed["funded_sites"], money(listed["funded_total"]))
            if any(work["funded"] == "unknown" for work in listed["table"]):
                text += " " + tr("Whether it funds more cannot be said until the missing rates are given.")
            elif missed := listed["first_missed"] and self.results.row("stretches", site_id=listed["first_missed"]):
                text += " " + tr("The first that it misses is rank {rank}: {site_name}.").format(**missed)
            pages.text(text, after=1)
        if left_out := [hazard_names()[field] for field, own in CATEGORIES.items() if own in listed["left_out"]]:
            text = tr("These hazards are seen but have no row in the rates, so no cost includes them: {0}.")
            pages.text(text.format("; ".join(left_out)), after=1)
        caveat = tr("These are first estimates from photos. An engineer must confirm them on site.")
        pages.text(" ".join([*listed["gaps"], caveat]), SMALL_PT, colour=FAINT)


def _cost(works: list[Row]) -> float | None:
    """A missing rate makes the sum missing."""
    return None if any(work["cost"] is None for work in works) else sum(work["cost"] for work in works)
