"""Which rows an export holds, and what must be known to read them rightly."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile
from typing import Any, Literal

from egarsa.audit.vocabulary import CATEGORIES, LEVELS, VOCABULARY, Category, Risk
from egarsa.errors import InputError
from egarsa.options import documented, option
from egarsa.planning.sites import SiteStatus
from egarsa.results.derived.frames import credit
from egarsa.results.derived.overview import read_overview
from egarsa.results.derived.provenance import described_run
from egarsa.results.derived.segments import joined_credits
from egarsa.results.export.conditions import meeting
from egarsa.results.store.file import ResultsFile
from egarsa.results.store.schema import (
    TABLES,
    Column,
    FrameRow,
    PhotoRow,
    RoadRow,
    SegmentRow,
    SpotRow,
    StretchRow,
    columns,
)
from egarsa.results.store.stored_styles import Style
from egarsa.results.styles.layers import layer_style

LayerName = Literal["segments", "stretches", "frames", "spots"]
SCREENING = (
    "This is screening that tells auditors where to go. It is not a star rating. Road that is missing here may be "
    "unassessed, not safe."
)

# With so many photos, a map page is about 10 MB, which a phone still opens.
MOST_PHOTOS = 300
UNFINISHED = "The audit was stopped before its end, so priorities may still change."
# A GeoPackage has these names for our two kinds of number too. QGIS gives them to the columns that a user adds.
SAME_TYPES = dict.fromkeys(("TINYINT", "SMALLINT", "MEDIUMINT", "INT"), "INTEGER") | {"FLOAT": "REAL", "DOUBLE": "REAL"}


@documented
@dataclass(frozen=True)
class Selection:
    """Which rows an export holds."""

    layer: LayerName = option("segments", "What a row is: segments, stretches, frames or spots.")
    min_risk: Risk | Literal["usual"] | None = option(
        "usual",
        "The least risk. None takes unassessed road too. It is usually High, unless priority, sites or where choose.",
    )
    hazards: tuple[Category, ...] = option((), "Only rows with any one of these hazards, at any severity.")
    roads: tuple[str, ...] = option((), "Only rows on these roads.")
    top: int | None = option(None, "Only the first so many stretches, or the rows that lie in them.")
    top_km: float | None = option(None, "Only the first stretches that fit in so many kilometres.")
    priority: int | None = option(None, "Only rows of this priority, 1 to 4, or a more urgent one.")
    sites: tuple[str, ...] = option((), "Only the sites with these ids, or the rows that lie in them.")
    where: tuple[str, ...] = option((), 'Only rows that meet all of these conditions, such as "crashes>0".')

    @property
    def least_risk(self) -> Risk | None:
        if self.min_risk != "usual":
            return self.min_risk and Risk(self.min_risk)
        return None if self.priority or self.sites or self.where or self.layer == "stretches" else Risk.HIGH

    def __post_init__(self) -> None:
        if any(limit is not None and not limit > 0 for limit in (self.top, self.top_km)):
            raise InputError("--top and --top-km must be more than 0.")
        if self.priority not in (None, 1, 2, 3, 4):
            raise InputError(f"The priority is 1, 2, 3 or 4, not {self.priority}.")


@dataclass(frozen=True)
class Surroundings:
    # Every segment's priority by its id, and its line.
    priorities: dict[str, int | None]
    lines: Any
    # By frame id: its small photo, and its credit and link.
    photos: dict[str, bytes]
    frames: dict[str, FrameRow]


@dataclass(frozen=True)
class Extract:
    """A table as it is exported. Its columns differ from one export to the next, so a row is a dictionary."""

    layer: str
    fields: dict[str, Column]
    # Each also has `geom`, in WGS 84.
    rows: list[dict[str, Any]]
    about: dict[str, str]
    style: Style
    # The road layer's own CRS.
    crs: str | None
    # What a map page shows around the rows.
    surroundings: Surroundings | None = None


def select(file: ResultsFile, selection: Selection) -> Extract:
    roads = file.rows(RoadRow)
    known = {road.road for road in roads}
    if unknown := [road for road in selection.roads if road not in known]:
        raise InputError(f"There is no road {unknown[0]}. The roads are: {', '.join(sorted(known)[:20])}.")
    whole_km, unknown_km = sum(r.length_m for r in roads) / 1000, sum(r.unknown_m for r in roads) / 1000
    rows = selected_rows(file, selection)
    if not rows:
        raise InputError(
            f"No {selection.layer} match, so nothing was written. Of {whole_km:,.2f} km, {unknown_km:,.2f} km "
            "are not assessed. Try a lower --min-risk, a later --priority, or fewer conditions."
        )

    run, kind = described_run(file), TABLES[selection.layer]
    # A photo's path means nothing on another machine, and tells of this one.
    fields = {name: own for name, own in columns(kind).items() if (kind, name) != (FrameRow, "file")}
    others = file.other_columns(kind).items()
    fields |= {name: Column(SAME_TYPES.get(sql, sql), name) for name, sql in others if sql != "BLOB"}
    records = [
        dict(zip(fields, values, strict=True), geom=geometry)
        for values, geometry in zip(
            file.values(kind, list(fields), fid=[row.fid for row in rows]), file.geometries(rows), strict=True
        )
    ]
    # These go into fields, because in most formats nothing else travels.
    quality, not_assessed = (free_name(name, fields) for name in ("model_qual", "unknown_km"))
    fields |= {quality: Column("TEXT", "Measured quality"), not_assessed: Column("REAL", "Not assessed, in all (km)")}
    if kind in (SegmentRow, SpotRow):
        state, statuses = free_name("site_state", fields), dict(file.values(StretchRow, ["site_id", "status"]))
        fields[state] = Column("TEXT", "Status of its site")
        for record in records:
            record[state] = statuses.get(record["site_id"])
    measured = run and (run.quality if run.outcome == "finished" else f"{UNFINISHED} {run.quality}")
    for record in records:
        record |= {quality: measured, not_assessed: round(unknown_km, 3)}
        if run and not record["model"]:
            record |= {"model": run.model, "model_note": run.scope}
    style = layer_style(selection.layer, run.caveat if run else None, read_only=False)
    return Extract(selection.layer, fields, records, about_audit(file, rows), style, file.settings().crs)


def about_audit(file: ResultsFile, rows: Sequence[Any]) -> dict[str, str]:
    """Returns what must be known to read these rows rightly."""
    run, overview = described_run(file), read_overview(file)
    unseen_km = overview.length_km - overview.assessed_km
    credits = joined_credits(credit(row) if isinstance(row, FrameRow) else row.credit for row in rows)
    dates = sorted(filter(None, (row.captured for row in rows)))
    return {
        "What this is": SCREENING,
        "Priority": VOCABULARY["notes"]["priority"],
        "Estimates": VOCABULARY["notes"]["interval"],
        **({"Unfinished": UNFINISHED} if run and run.outcome != "finished" else {}),
        "Model": f"{run.model}. {run.scope}" if run else "None: this is a plan.",
        "Measured quality": run.quality if run else "",
        "Not assessed": f"{unseen_km:,.2f} km of the {overview.length_km:,.2f} km in the audit",
        "Imagery credits": credits or "None recorded",
        "Imagery dates": " to ".join(dict.fromkeys((dates[0], dates[-1]))) if dates else "Unknown",
    }


def surroundings(file: ResultsFile, extract: Extract, most_photos: int | None) -> Surroundings:
    frame_ids = [row["frame_id"] for row in extract.rows if row.get("frame_id")]
    photos = dict(file.values(PhotoRow, ["frame_id", "jpeg"], frame_id=frame_ids[:most_photos]))
    frames = {frame.frame_id: frame for frame in file.rows(FrameRow, frame_id=frame_ids)}
    priorities = dict(file.values(SegmentRow, ["segment_id", "priority"]))
    return Surroundings(priorities, file.all_geometries(SegmentRow), photos, frames)


def selected_rows(file: ResultsFile, selection: Selection) -> list[Any]:
    if unknown := sorted(set(selection.sites) - set(file.column(StretchRow, "site_id", site_id=selection.sites))):
        raise InputError(f"There is no site {unknown[0]} in the present ranking.")
    if selection.top or selection.top_km:
        stretches = selected_rows(file, replace(selection, layer="stretches", top=None, top_km=None))
        if not (sites := _top_sites(stretches, selection)):
            return []
        selection = replace(selection, min_risk=selection.least_risk, sites=sites)
    conditions: dict[str, object] = {"site_id": selection.sites} if selection.sites else {}
    if selection.priority:
        conditions["priority"] = list(range(1, selection.priority + 1))
    if conditions and selection.layer == "frames":
        conditions = {"segment_id": file.column(SegmentRow, "segment_id", **conditions)}
    if selection.roads:
        conditions["road"] = selection.roads
    if selection.layer == "spots":
        conditions |= {"category": selection.hazards} if selection.hazards else {}
        return meeting(file, SpotRow, file.rows(SpotRow, **conditions), selection.where)
    if selection.least_risk:
        conditions["risk"] = LEVELS[selection.least_risk.rank :]
    places = [CATEGORIES.index(category) for category in selection.hazards]
    kind = TABLES[selection.layer]
    rows = meeting(file, kind, file.rows(kind, **conditions), selection.where)
    if selection.layer == "segments" and selection.least_risk and not selection.sites:
        # A verdict decides its site, whatever risk the photos still show.
        closed = set(file.column(StretchRow, "site_id", status=[own for own in SiteStatus if own.is_closed]))
        rows = [row for row in rows if row.site_id not in closed]
    return [row for row in rows if not places or any(row.severities[place] in LEVELS for place in places)]


def _top_sites(stretches: list[StretchRow], selection: Selection) -> tuple[str, ...]:
    stretches = stretches[: selection.top]
    if selection.top_km and stretches:
        totals = accumulate(stretch.length_m for stretch in stretches)
        limit_m = 1000 * selection.top_km + 0.01
        if stretches[0].length_m > limit_m:
            raise InputError(f"The top stretch alone is {stretches[0].length_m / 1000:.2f} km. Raise --top-km.")
        stretches = stretches[: len(list(takewhile(lambda total: total <= limit_m, totals)))]
    return tuple(stretch.site_id for stretch in stretches)


def free_name(name: str, fields: Collection[str]) -> str:
    return free_name(f"{name}_", fields) if name.lower() in map(str.lower, fields) else name
