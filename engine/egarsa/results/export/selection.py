"""Which rows an export holds, and what must be known to read them rightly."""

from dataclasses import dataclass
from itertools import accumulate, takewhile
from typing import Literal

from egarsa.audit.vocabulary import LEVELS, Category, Risk
from egarsa.errors import InputError
from egarsa.results.fields import HAZARD_FIELDS, TABLES, Field
from egarsa.results.findings import Row, caveat, credit, last_run
from egarsa.results.geopackage import GeoPackage, geometry, quoted

Layer = Literal["segments", "stretches", "frames"]
SCREENING = (
    "This is screening that tells auditors where to go. It is not a star rating. Road that is missing here may be "
    "unassessed, not safe."
)


@dataclass(frozen=True)
class Selection:
    layer: Layer = "segments"
    # None takes everything, unassessed road too.
    min_risk: Risk | None = Risk.HIGH
    # Any one of these, at any severity.
    hazards: tuple[Category, ...] = ()
    roads: tuple[str, ...] = ()
    # Only the best-ranked stretches, or what lies in them: so many, or as many as fit in so many kilometres.
    top: int | None = None
    top_km: float | None = None

    def __post_init__(self) -> None:
        if any(limit is not None and not limit > 0 for limit in (self.top, self.top_km)):
            raise InputError("--top and --top-km must be more than 0.")


@dataclass(frozen=True)
class Extract:
    layer: Layer
    fields: dict[str, Field]
    # Each also has `geom`, in WGS 84.
    rows: list[Row]
    about: dict[str, str]
    caveat: str | None
    # The road layer's own.
    crs: str | None


def select(file: GeoPackage, selection: Selection) -> Extract:
    known = {row["road"] for row in file.rows("SELECT road FROM roads")}
    if unknown := [road for road in selection.roads if road not in known]:
        raise InputError(f"There is no road {unknown[0]}. The roads are: {', '.join(sorted(known)[:20])}.")
    rows = _matching(file, selection.layer, selection)
    if selection.top or selection.top_km:
        ranks = _top_ranks(_matching(file, "stretches", selection), selection)
        of_segment = dict(map(tuple, file.db.execute("SELECT segment_id, rank FROM segments")))
        rows = [row for row in rows if (row["rank"] if "rank" in row else of_segment[row["segment_id"]]) in ranks]
    (km,) = file.rows("SELECT total(length_m) / 1000 AS whole, total(unknown_m) / 1000 AS unknown FROM roads")
    if not rows:
        raise InputError(
            f"No {selection.layer} match, so nothing was written. Of {km['whole']:,.2f} km, {km['unknown']:,.2f} km "
            "are not assessed. Try a lower --min-risk, or fewer conditions."
        )

    run = last_run(file) or dict.fromkeys(("model", "scope", "quality"))
    ours = TABLES[selection.layer]
    is_frames = selection.layer == "frames"
    # A photo's path means nothing on another machine, and tells of this one.
    left_out = ("fid", "geom", "file") if is_frames else ("fid", "geom")
    columns = {name: kind for name, kind in file.columns(selection.layer).items() if name not in left_out}
    fields = {name: ours.get(name) or Field(kind, name) for name, kind in columns.items() if kind != "BLOB"}
    # As fields, because in most formats nothing else travels.
    quality, unknown_km = (free_name(name, fields) for name in ("model_qual", "unknown_km"))
    fields |= {quality: Field("TEXT", "Measured quality"), unknown_km: Field("REAL", "Not assessed, in all (km)")}
    shared = {
        quality: run["quality"],
        unknown_km: round(km["unknown"], 3),
    }
    credits = {name for row in rows for name in ((credit(row) if is_frames else row["credit"]) or "").split("; ")}
    dates = sorted(filter(None, (row["captured"] for row in rows)))
    about = {
        "What this is": SCREENING,
        "Model": f"{run['model']}. {run['scope']}" if run["model"] else "None: this is a plan.",
        "Measured quality": run["quality"] or "",
        "Not assessed": f"{km['unknown']:,.2f} km of the {km['whole']:,.2f} km in the audit",
        "Imagery credits": "; ".join(sorted(credits - {""})) or "None recorded",
        "Imagery dates": " to ".join(dict.fromkeys((dates[0], dates[-1]))) if dates else "Unknown",
    }
    (crs,) = file.db.execute("SELECT crs FROM egarsa").fetchone()
    model = {"model": run["model"], "model_note": run["scope"]}
    rows = [row | shared | ({} if row["model"] else model) | {"geom": geometry(row["geom"])} for row in rows]
    return Extract(selection.layer, fields, rows, about, caveat(last_run(file)), crs)


def _matching(file: GeoPackage, layer: Layer, selection: Selection) -> list[Row]:
    levels = LEVELS[selection.min_risk.rank :] if selection.min_risk else (*LEVELS, None)
    rows = file.rows(f"SELECT * FROM {quoted(layer)} ORDER BY fid")  # nosec B608 - a quoted name
    return [
        row
        for row in rows
        if row.get("risk", Risk.HIGH) in levels
        and (not selection.roads or row["road"] in selection.roads)
        and (not selection.hazards or any(row[HAZARD_FIELDS[category]] in LEVELS for category in selection.hazards))
    ]


def _top_ranks(stretches: list[Row], selection: Selection) -> set[int]:
    stretches = stretches[: selection.top]
    if selection.top_km and stretches:
        totals = accumulate(stretch["length_m"] for stretch in stretches)
        limit_m = 1000 * selection.top_km + 0.01
        if stretches[0]["length_m"] > limit_m:
            raise InputError(f"The top stretch alone is {stretches[0]['length_m'] / 1000:.2f} km. Raise --top-km.")
        stretches = stretches[: len(list(takewhile(lambda total: total <= limit_m, totals)))]
    return {stretch["rank"] for stretch in stretches}


def free_name(name: str, fields: dict[str, Field]) -> str:
    return free_name(f"{name}_", fields) if name.lower() in map(str.lower, fields) else name
