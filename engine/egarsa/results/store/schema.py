"""The tables of a results file, each declared once as the type of its rows.

A layer's field names have at most 10 characters, so that a shapefile keeps them.
"""

import json
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, ClassVar, NamedTuple, TypeVar, cast, get_args

from egarsa.audit.vocabulary import CATEGORIES, UNKNOWN_SEVERITIES, Severities

FORMAT_VERSION = 4
SQL_TYPES = {str: "TEXT", float: "REAL", int: "INTEGER", bool: "BOOLEAN", bytes: "BLOB"}


class Column(NamedTuple):
    type: str
    alias: str


def column(alias: str, default: object = None) -> Any:
    return field(default=default, metadata={"alias": alias})


@dataclass(slots=True)
class Row:
    table: ClassVar[str]
    # A layer has a type of geometry. A table with a title is loaded into QGIS, under that title.
    geometry_type: ClassVar[str | None] = None
    title: ClassVar[str | None] = None
    indexed: ClassVar[tuple[str, ...]] = ()
    # The columns, with spaces between them, by which a row is known again after its layer was rebuilt.
    key: ClassVar[str] = ""
    # Whether `severities` is stored, as one column for each category.
    has_hazards: ClassVar[bool] = False

    fid: int = 0
    severities: Severities = field(default=UNKNOWN_SEVERITIES, kw_only=True)
    # The table's other columns, such as those of the user's roads.
    attributes: dict[str, Any] = field(default_factory=dict, kw_only=True)


@dataclass(slots=True)
class Settings(Row):
    table = "egarsa"

    format_version: int = column("Format", FORMAT_VERSION)
    crs: str | None = column("The road layer's CRS")
    inputs: str = column("Input files, as JSON", "[]")
    folder: str | None = column("The folder in which those paths were right")
    copied: str = column("Columns that are copied from the roads, as JSON", "{}")
    window_m: float = column("Longest stretch (m)", 500.0)
    weight: str | None = column("Field that weights the ranking")
    budget: float | None = column("Budget for works")
    head: str | None = column("The head that was learned from this audit's reviews, as JSON")
    learned_from: str | None = column("The frames that a head was fitted to, as JSON")
    ranked: int = column("The ranking is up to date", 1)
    process: str | None = column("The fit along the roads, as JSON")
    fitted_to: str | None = column("The answers of that fit")
    overview: str = column("Figures for the whole audit, as JSON", "{}")
    layers: str = column("Tables to load with their titles, as JSON", "[]")


@dataclass(slots=True)
class HazardRow(Row):
    table, title = "hazards", "Hazards"

    key = "frame_id category name"
    frame_id: str = column("Frame")
    category: str = column("Category")
    name: str = column("Hazard")
    observed: str | None = column("Observation")
    severity: str | None = column("Severity")


@dataclass(slots=True)
class RoadRow(Row):
    table, title, geometry_type, indexed = "roads", "Roads", "MultiLineString", ("road",)

    key = "road"
    road: str = column("Road")
    length_m: float = column("Length (m)")
    high_m: float = column("High risk (m)", 0)
    medium_m: float = column("Medium risk (m)", 0)
    low_m: float = column("Low risk (m)", 0)
    unknown_m: float = column("Not assessed (m)", 0)
    model: str | None = column("Model")
    model_note: str | None = column("About the model")


@dataclass(slots=True)
class StretchRow(Row):
    table, title, geometry_type, has_hazards = "stretches", "Stretches", "LineString", True

    indexed, key = ("site_id",), "site_id"
    rank: int = column("Rank")
    site_id: str = column("Site")
    site_name: str = column("Name")
    priority: int = column("Priority (1 is first)")
    est: float | None = column("Estimate (0 to 100)")
    est_low: float | None = column("Estimate, low end of its 90% interval")
    est_high: float | None = column("Estimate, high end of its 90% interval")
    p_top: float | None = column("Chance of being in the worst tenth")
    status: str = column("Status")
    status_on: str | None = column("Date of the status")
    site_note: str | None = column("Note on the site")
    road: str = column("Road")
    route: int = column("Route")
    chainage: str = column("Chainage")
    from_m: float = column("From (m)")
    to_m: float = column("To (m)")
    length_m: float = column("Length (m)")
    risk: str | None = column("Risk")
    score: float | None = column("Score (0 to 100)")
    weight: float | None = column("Weight")
    radius_m: float | None = column("Radius of its tightest curve (m)")
    n_frames: int = column("Frames audited")
    n_high: int = column("Frames rated High")
    n_reviewed: int = column("Frames reviewed")
    evidence: str = column("Evidence")
    hazards: str | None = column("Distinctive hazards")
    h_fields: str | None = column("Fields of the distinctive hazards")
    advice: str | None = column("Advice")
    captured: str | None = column("Oldest image")
    frame_id: str | None = column("Worst frame")
    credit: str | None = column("Imagery credits")
    model: str | None = column("Model")
    model_note: str | None = column("About the model")


@dataclass(slots=True)
class SegmentRow(Row):
    table, title, geometry_type, has_hazards = "segments", "Segments", "LineString", True
    indexed, key = ("segment_id", "road"), "segment_id"

    segment_id: str = column("Segment")
    road: str = column("Road")
    route: int = column("Route")
    from_m: float = column("From (m)")
    to_m: float = column("To (m)")
    chainage: str = column("Chainage")
    status: str = column("Status", "not_assessed")
    risk: str | None = column("Risk")
    score: float | None = column("Score (0 to 100)")
    priority: int | None = column("Priority (1 is first)")
    est: float | None = column("Estimate (0 to 100)")
    est_low: float | None = column("Estimate, low end of its 90% interval")
    est_high: float | None = column("Estimate, high end of its 90% interval")
    rank: int | None = column("Rank of its site")
    site_id: str | None = column("Site")
    radius_m: float | None = column("Radius of its tightest curve (m)")
    n_stations: int = column("Stations", 0)
    n_images: int = column("Frames with an image", 0)
    n_frames: int = column("Frames audited", 0)
    n_high: int = column("Frames rated High", 0)
    n_reviewed: int = column("Frames reviewed", 0)
    captured: str | None = column("Oldest image")
    advice: str | None = column("Advice")
    frame_id: str | None = column("Worst frame")
    credit: str | None = column("Imagery credits")
    model: str | None = column("Model")
    model_note: str | None = column("About the model")

    @property
    def length_m(self) -> float:
        return self.to_m - self.from_m


@dataclass(slots=True)
class SpotRow(Row):
    table, title, geometry_type = "spots", "Spots", "Point"

    key = "frame_id category"
    hazard: str = column("Rare severe hazard")
    category: str = column("Category")
    site_name: str = column("Name")
    road: str = column("Road")
    route: int = column("Route")
    chainage: str = column("Chainage")
    from_m: float = column("From (m)")
    to_m: float = column("To (m)")
    length_m: float = column("Length (m)")
    priority: int | None = column("Priority of its road")
    site_id: str | None = column("Site")
    frame_id: str | None = column("A frame that shows it")
    captured: str | None = column("Oldest image")
    credit: str | None = column("Imagery credits")
    model: str | None = column("Model")
    model_note: str | None = column("About the model")


@dataclass(slots=True)
class FrameRow(Row):
    table, title, geometry_type, has_hazards = "frames", "Frames", "Point", True
    indexed, key = ("frame_id", "segment_id"), "frame_id"

    frame_id: str = column("Frame")
    station_id: str = column("Station")
    segment_id: str = column("Segment")
    road: str = column("Road")
    route: int = column("Route")
    chain_m: float = column("Chainage (m)")
    chainage: str = column("Chainage")
    status: str = column("Status")
    reason: str | None = column("Why not audited")
    risk: str | None = column("Risk")
    model_risk: str | None = column("Model's risk")
    own_risk: str | None = column("Model's risk without a head")
    score: float | None = column("Score (0 to 100)")
    p_low: float | None = column("Probability of Low")
    p_medium: float | None = column("Probability of Medium")
    p_high: float | None = column("Probability of High")
    scene: str | None = column("Scene")
    advice: str | None = column("Advice")
    review: str | None = column("Review")
    note: str | None = column("Reviewer's note")
    source: str | None = column("Imagery source")
    image_id: str | None = column("Image")
    file: str | None = column("Photo file")
    pixels: str | None = column("Hash of the photo without its tags")
    captured: str | None = column("Captured")
    credit: str | None = column("Credit")
    licence: str | None = column("Licence")
    link: str | None = column("Link")
    heading: float | None = column("Heading (°)")
    yaw: int | None = column("Turn from the panorama's centre (°)")
    offset_m: float | None = column("Camera to centreline (m)")
    model: str | None = column("Model")
    model_note: str | None = column("About the model")


@dataclass(slots=True)
class DriveRow(Row):
    """In a plan, each photo that was found."""

    table, title, geometry_type = "drives", "Drives", "Point"
    drive: str = column("Drive")
    image: str = column("Image")
    road: str | None = column("Matched road")
    used: bool = column("Used")
    reason: str | None = column("Why not used")


@dataclass(slots=True)
class ReviewRow(Row):
    table, has_hazards, indexed = "reviews", True, ("frame_id",)

    frame_id: str = column("Frame")
    user: str | None = column("Reviewer")
    reviewed: str = column("Reviewed (UTC)")
    risk: str = column("Risk")
    note: str | None = column("Note")
    model_risk: str | None = column("Model's risk at the time")
    sampled: int = column("In the random sample", 0)


@dataclass(slots=True)
class SiteRow(Row):
    """Every id that a site has had, with its last place. This is how ids survive a new ranking or a rerun."""

    table, indexed = "sites", ("site_id",)

    site_id: str = column("Site")
    is_current: int = column("In the present ranking", 1)
    road: str | None = column("Road, if it is still in the audit")
    route: int = column("Route")
    from_m: float = column("From (m)")
    to_m: float = column("To (m)")
    origin: str | None = column("Where it lay before the roads changed, as JSON")


@dataclass(slots=True)
class UserValueRow(Row):
    """A cell of a column that the user added, kept while its layer is rebuilt."""

    table = "user_values"
    layer: str = column("Layer")
    name: str = column("Column")
    row_key: str = column("Row")
    # SQLite keeps a value of any type as it is in such a column.
    value: bytes = column("Value")


@dataclass(slots=True)
class VerdictRow(Row):
    """A person's word on a whole site. The one with the latest date counts."""

    table = "verdicts"
    site_id: str = column("Site")
    status: str = column("Status")
    dated: str | None = column("The date that the person gave")
    note: str | None = column("Note")
    priority: int = column("The site's priority at the time")
    user: str | None = column("Reviewer")
    recorded: str = column("Recorded (UTC)")

    @property
    def date(self) -> str:
        return self.dated or self.recorded[:10]


@dataclass(slots=True)
class SectionRow(Row):
    """Where one feature of the road layer lies. A segment can span two features, and a summary must not."""

    table = "sections"

    road: str = column("Road")
    route: int = column("Route")
    from_m: float = column("From (m)")
    to_m: float = column("To (m)")
    fields: str = column("The feature's attributes, as JSON")
    one_way: int | None = column("1 or -1 if traffic goes only with or against the chainage")


@dataclass(slots=True)
class RateRow(Row):
    table = "rates"

    hazard: str = column("Hazard")
    treatment: str = column("Treatment")
    unit: str = column("Unit")
    rate: float | None = column("Rate")


@dataclass(slots=True)
class ContextRow(Row):
    """A layer of the user's that is attached to the roads. The segments have a column of its name."""

    table = "contexts"

    name: str = column("Name")
    within_m: float = column("Farthest from a road (m)")
    field: str | None = column("The field that gives the value")
    sql_type: str = column("Type of the value")
    is_point_count: bool = column("Counts points, or adds up their values")


@dataclass(slots=True)
class ContextFeatureRow(Row):
    table, indexed = "context_features", ("name",)

    name: str = column("Context")
    wkb: bytes = column("Geometry in WGS 84")
    value: str = column("Value, as JSON")


@dataclass(slots=True)
class PhotoRow(Row):
    table, indexed = "photos", ("frame_id",)

    frame_id: str = column("Frame")
    jpeg: bytes = column("Small photo")


@dataclass(slots=True)
class AnswerRow(Row):
    table, indexed = "answers", ("frame_id",)

    frame_id: str = column("Frame")
    model_key: str = column("Model key")
    answer: str = column("The model's words")
    logits: str = column("Risk logits")
    adapted: str | None = column("The logits of the model's head")
    served_by: str | None = column("The model that the server used instead")
    run_id: int = column("Run")
    tokens: int = column("Tokens", 0)
    overruled: int = column("Tokens forced by the grammar", 0)


@dataclass(slots=True)
class RunRow(Row):
    table = "runs"

    started: str = column("Started (UTC)")
    finished: str | None = column("Finished (UTC)")
    outcome: str = column("Outcome", "unfinished")
    user: str | None = column("User")
    engine: str = column("Engine version")
    settings: str = column("Settings")
    model: str = column("Model")
    scope: str = column("What the model is for")
    quality: str = column("Measured quality")
    revision: str = column("Model revision")
    adapter: str | None = column("Adapter hash")
    precision: str = column("Precision")
    prompt: str = column("Instruction hash")
    offsets: str = column("Risk offsets")
    model_key: str = column("Model key")
    image_size: int = column("Image size (px)")
    audited: int | None = column("Frames audited")
    no_imagery: int | None = column("Stations without imagery")
    unusable: int | None = column("Frames unusable")
    failed: int | None = column("Frames failed")
    pending: int | None = column("Frames pending")
    tokens: int | None = column("Tokens written")
    overruled: int | None = column("Tokens forced by the grammar")

    @property
    def caveat(self) -> str:
        return f"Model: {self.model}. {self.scope}"


# Those with a title are in the order of QGIS's layer tree, from the bottom up.
ROW_TYPES: tuple[type[Row], ...] = (
    *(HazardRow, RoadRow, SegmentRow, StretchRow, DriveRow, FrameRow, SpotRow),
    *(Settings, ReviewRow, SiteRow, PhotoRow, AnswerRow, RunRow),
    *(UserValueRow, VerdictRow, SectionRow, RateRow, ContextRow, ContextFeatureRow),
)
TABLES = {kind.table: kind for kind in ROW_TYPES}

Function = TypeVar("Function")


def cached(function: Function) -> Function:
    """`functools.cache`, which by itself would hide the function's signature from the type checker."""
    return cast(Function, cache(cast(Any, function)))


@cached
def plain_columns(kind: type[Row]) -> dict[str, Column]:
    """The columns that are attributes of the row, in their order."""
    return {
        own.name: Column(SQL_TYPES[(get_args(own.type) or (own.type,))[0]], own.metadata["alias"])
        for own in fields(kind)
        if "alias" in own.metadata
    }


@cached
def columns(kind: type[Row]) -> dict[str, Column]:
    hazards = {category.field: Column("TEXT", category.label) for category in CATEGORIES} if kind.has_hazards else {}
    return plain_columns(kind) | hazards


def layer_titles(with_drives: bool = False) -> str:
    return json.dumps(
        [(kind.table, kind.title) for kind in ROW_TYPES if kind.title and (with_drives or kind is not DriveRow)]
    )
