"""From ranked sites to a costed list of works."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import compress, pairwise
from pathlib import Path

import numpy as np
import shapely

from egarsa.audit.vocabulary import CATEGORIES, LEVELS, Category
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.geo.layers import in_metres
from egarsa.io.spreadsheets import write_sheet
from egarsa.pipeline.exporting import write_extract
from egarsa.planning.sites import SiteStatus
from egarsa.planning.treatments import (
    JUNCTION,
    LARGE_AMOUNT,
    NO_SITE,
    TREATED,
    Funding,
    Meeting,
    Rate,
    SiteCost,
    Unit,
    fund,
    list_works,
)
from egarsa.results.derived.estimates import segment_table, severity_table
from egarsa.results.derived.provenance import described_run
from egarsa.results.export.selection import Extract, about_audit
from egarsa.results.opening import reading, writing
from egarsa.results.rates import BLANK_SHEET, COLUMNS, read_rates, store_rates, stored_rates
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import Column, FrameRow, SegmentRow, Settings, SpotRow, StretchRow
from egarsa.results.styles.layers import table_style

FIELDS = {
    "rank": Column("INTEGER", "Rank"),
    "site_id": Column("TEXT", "Site id"),
    "site_name": Column("TEXT", "Name"),
    "chainage": Column("TEXT", "Chainage"),
    "priority": Column("INTEGER", "Priority"),
    "status": Column("TEXT", "Status"),
    "status_on": Column("TEXT", "Date of the status"),
    "treatment": Column("TEXT", "Treatment"),
    "hazards": Column("TEXT", "For the hazards"),
    "severity": Column("TEXT", "Worst severity"),
    "quantity": Column("REAL", "Quantity"),
    "unit": Column("TEXT", "Unit"),
    "rate": Column("REAL", "Rate"),
    "cost": Column("REAL", "Cost"),
    "site_cost": Column("REAL", "Cost of the whole site"),
    "running": Column("REAL", "Running total of sites"),
    "funded": Column("TEXT", "Funded"),
    "model": Column("TEXT", "Model"),
    "model_note": Column("TEXT", "About the model"),
}
# The two carriageways of a divided road lie within so many metres at a junction.
JUNCTION_M = 25
# Cameras see a junction ahead, and a roundabout's arms end short of each other. So the segments of other routes may be
# as far apart as the first figure, if their frames of the junction are within the second.
APPROACH_M, CAMERAS_M = 50, 110


@dataclass(frozen=True)
class WorksList:
    """Each site's treatments, in order of rank. Amounts are in the currency of the rates."""

    # It has a row for each site and treatment.
    table: Extract
    sites: int
    budget: float | None
    # The sum of the works that have a rate, and the treatments that have none.
    priced_total: float
    missing_rates: list[str]
    # The hazards that are seen at open sites, and for which the rates have no row. No cost includes them.
    left_out: list[Category]
    # Sentences on what else may need works, and is in no cost.
    gaps: list[str]
    funded_sites: int
    funded_total: float
    # The id of the first site that does not fit the budget.
    first_missed: str | None

    def __str__(self) -> str:
        lines = [f"{len(self.table.rows):,} work(s) at {self.sites:,} site(s)."]
        if self.missing_rates:
            priced = f" The others cost {_money(self.priced_total)}." if self.priced_total else ""
            lines.append(f"These have no rate, so their cost is missing: {'; '.join(self.missing_rates)}.{priced}")
        else:
            lines.append(f"They cost {_money(self.priced_total)} in all.")
        if self.left_out:
            lines.append(_left_out_text(self.left_out))
        if self.budget is not None:
            funded = f"{self.funded_sites:,} site(s), for {_money(self.funded_total)}"
            lines.append(f"The budget of {_money(self.budget)} funds {funded}.")
            if any(row["funded"] == Funding.UNKNOWN for row in self.table.rows):
                lines.append("Whether it funds more cannot be said until the missing rates are given.")
            elif self.first_missed:
                lines.append(f"The first that it misses is {self.first_missed}.")
        return " ".join([*lines, *self.gaps])


def works(
    results: str | Path,
    output: str | Path | None = None,
    rates: str | Path | None = None,
    budget: float | None = None,
    *,
    overwrite: bool = False,
    feedback: Feedback | None = None,
) -> WorksList:
    """Gives each site its treatments, quantities and costs. Dismissed and treated sites are left out.

    Args:
        results: The GeoPackage that an audit wrote.
        output: A file for the list, in any format that `export` writes for a table.
        rates: A sheet with hazard, treatment, unit (km or site) and rate. The results file keeps it. The default is
            the sheet that it last kept, or else the usual treatments with no rates.
        budget: The money at hand, in the currency of the rates. Sites are funded in order of rank.
        overwrite: Whether an existing output may be replaced.
        feedback: Receives messages.
    """
    results, given = Path(results), read_rates(Path(rates), feedback) if rates else None
    if budget is not None and not 0 <= budget < math.inf:
        raise InputError(f"The budget must be 0 or more, not {budget:g}.")
    with reading(results) as file:
        listed = works_of(file, file.rows(SegmentRow), given or stored_rates(file), budget)
        is_new = given or file.settings().budget != budget
        if not listed.table.rows:
            raise InputError("No open site has a hazard that the rates treat, so there are no works.")
        if output:
            write_extract(listed.table, Path(output), file, overwrite, inputs=[Path(rates)] if rates else [])
    if is_new:
        # The report shows the list that was last made.
        with writing(results, feedback or Feedback()) as file, file.transaction():
            file.change(Settings, {"budget": budget})
            if given:
                store_rates(file, given)
    return listed


def rates_sheet(output: Path, results: Path | None) -> None:
    """Writes a sheet to fill in: a results file's rates, or else the usual treatments."""
    if output.exists():
        raise InputError(f"{output} exists. Choose another name.")
    rates = read_rates(BLANK_SHEET)
    if results:
        with reading(results) as file:
            rates = stored_rates(file)
    # Four decimals keep a rate such as 1.250 from looking like a thousand and more.
    rows = [
        (r.hazard, r.treatment, r.unit, r.rate if r.rate is None else f"{r.rate:.4f}".removesuffix(".0000"))
        for r in rates
    ]
    write_sheet(output, list(COLUMNS), rows)


def works_of(file: ResultsFile, segments: list[SegmentRow], rates: list[Rate], budget: float | None) -> WorksList:
    sites = [site for site in file.rows(StretchRow) if not SiteStatus(site.status).is_closed]
    numbers = {site.site_id: number for number, site in enumerate(sites)}
    numbers |= dict.fromkeys(file.column(StretchRow, "site_id", status=SiteStatus.TREATED), TREATED)
    site_of = np.array([numbers.get(segment.site_id or "", NO_SITE) for segment in segments])
    severities, treated = severity_table(segments), {rate.hazard for rate in rates}
    works_at = partial(
        list_works, segment_table(segments), severities, meeting=_junctions_meeting(file, segments, severities)
    )
    found = works_at(site_of, rates)
    seen = severities[site_of >= 0].max(axis=0, initial=0) > 0
    left_out = [hazard for hazard in compress(CATEGORIES, seen) if hazard not in treated]
    costs, lines, rows = fund(found, budget), file.geometries(sites), []
    for work in found:
        site, cost = sites[work.site], costs[work.site]
        values = (
            *(site.rank, site.site_id, site.site_name, site.chainage, site.priority, site.status, site.status_on),
            *(
                work.treatment,
                ", ".join(hazard.label for hazard in work.hazards),
                work.severity,
                work.quantity,
                work.unit,
                work.rate,
            ),
            *(work.cost, cost.cost, cost.running_total, cost.funding, site.model, site.model_note),
        )
        rows.append(dict(zip(FIELDS, values, strict=True), geom=lines[work.site]))
    about = about_audit(file, sites) | {"Costs": "An empty cost is a missing rate. It is not free."}
    if left_out:
        about["Left out"] = _left_out_text(left_out)
    gaps = _gaps(file, segments, sites, costs)
    if TREATED in site_of:
        by_site = [rate for rate in rates if rate.unit is Unit.SITE]
        wanted = sum(work.quantity for work in works_at(site_of.clip(min=NO_SITE), by_site))
        if shared := round(wanted - sum(work.quantity for work in found if work.unit is Unit.SITE)):
            gaps.append(f"{shared:,} work(s) at places that an open site shares with a treated one are taken as done.")
    if gaps:
        about["Not costed"] = " ".join(gaps)
    funded = [cost for cost in costs.values() if cost.funding is Funding.FUNDED]
    return WorksList(
        table=Extract(
            "works", FIELDS, rows, about, table_style("works", FIELDS, described_run(file)), file.settings().crs
        ),
        sites=len(costs),
        budget=budget,
        priced_total=max((cost.priced_total for cost in costs.values()), default=0),
        missing_rates=list(dict.fromkeys(work.treatment for work in found if work.rate is None)),
        left_out=left_out,
        gaps=gaps,
        funded_sites=len(funded),
        funded_total=funded[-1].priced_total if funded else 0,
        first_missed=next(
            (sites[n].site_id for n, cost in costs.items() if cost.funding is Funding.FIRST_MISSED), None
        ),
    )


def _junctions_meeting(file: ResultsFile, segments: list[SegmentRow], severities: np.ndarray) -> Meeting:
    indexes = np.flatnonzero(severities[:, CATEGORIES.index(JUNCTION)] > 0)
    if not len(indexes):
        return {}
    own, frames = [segments[index] for index in indexes], file.rows(FrameRow, **{JUNCTION.field: LEVELS})
    lines, points = in_metres(file.geometries(own), file.geometries(frames))
    cameras = defaultdict(list)
    for frame, point in zip(frames, points, strict=True):
        cameras[frame.segment_id].append(point)
    seen_from = np.array([shapely.MultiPoint(cameras[segment.segment_id]) for segment in own])
    one, other = shapely.STRtree(lines).query(lines, "dwithin", APPROACH_M)
    routes = segment_table(own).route
    approach = (routes[one] != routes[other]) & shapely.dwithin(seen_from[one], seen_from[other], CAMERAS_M)
    meet = approach | shapely.dwithin(lines[one], lines[other], JUNCTION_M)
    meeting = defaultdict(list)
    for first, second in zip(indexes[one[meet]].tolist(), indexes[other[meet]].tolist(), strict=True):
        meeting[first].append(second)
    return meeting


def _gaps(
    file: ResultsFile, segments: list[SegmentRow], sites: list[StretchRow], costs: dict[int, SiteCost]
) -> list[str]:
    gaps, costed = [], {sites[number].site_id for number in costs}
    beside_unseen = {
        own.site_id
        for one, other in pairwise(segments)
        if (one.road, one.route) == (other.road, other.route) and not (one.risk and other.risk)
        for own in (one, other)
    }
    if count := len(beside_unseen & costed):
        run = file.last_run()
        unfinished = " The audit is not finished." if run and run.outcome != "finished" else ""
        sites_with_works = f"{count:,} of all {len(costed):,} site(s) with works"
        gaps.append(f"{sites_with_works} end at road that is not assessed, where those may go on.{unfinished}")
    if count := len(file.column(SpotRow, "fid", site_id=None)):
        gaps.append(f"{count:,} spot(s) with a rare severe hazard lie in no site, and so have no works.")
    if unseen := [site.site_id for site in sites if site.status == SiteStatus.CONFIRMED and site.site_id not in costed]:
        gaps.append(f"{len(unseen):,} confirmed site(s), first {unseen[0]}, have no works of their own.")
    return gaps


def _money(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= LARGE_AMOUNT else f"{amount:.4g}"


def _left_out_text(hazards: list[Category]) -> str:
    labels = "; ".join(hazard.label for hazard in hazards)
    return f"These hazards are seen but have no row in the rates, so no cost includes them: {labels}."
