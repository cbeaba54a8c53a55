"""The tables of a results file. Layer fields have at most 10 characters, so that a shapefile keeps them."""

from collections.abc import Iterable
from typing import NamedTuple

from egarsa.audit.vocabulary import Category


class Field(NamedTuple):
    type: str
    alias: str


HAZARD_FIELDS = {
    Category.VISION_OBSTRUCTION: "h_vision",
    Category.PEDESTRIAN_FACILITIES: "h_pedest",
    Category.SHOULDER_CONDITION: "h_shoulder",
    Category.ROADSIDE_SEVERITY: "h_roadside",
    Category.ROAD_MARKINGS: "h_markings",
    Category.INTERSECTION: "h_junction",
    Category.EMBANKMENT_SAFETY: "h_embank",
    Category.SPEED_MANAGEMENT: "h_speed",
    Category.TRAFFIC_SIGNS: "h_signs",
    Category.SKID_RESISTANCE: "h_skid",
    Category.DRAINAGE: "h_drainage",
    Category.BUS_STOPPAGE: "h_busstop",
}
NOT_SEEN = "Not seen"


def _text(**aliases: str) -> dict[str, Field]:
    return {name: Field("TEXT", alias) for name, alias in aliases.items()}


def _real(**aliases: str) -> dict[str, Field]:
    return {name: Field("REAL", alias) for name, alias in aliases.items()}


def _whole(**aliases: str) -> dict[str, Field]:
    return {name: Field("INTEGER", alias) for name, alias in aliases.items()}


_ROUTE = _text(road="Road") | _whole(route="Route")
_SCORE = _real(score="Score (0 to 100)")
_MODEL = _text(model="Model", model_note="About the model")
_HAZARDS = _text(**{name: category.label for category, name in HAZARD_FIELDS.items()})

GEOMETRY_TYPES = {"roads": "MultiLineString", "segments": "LineString", "frames": "Point", "stretches": "LineString"}
TABLES: dict[str, dict[str, Field]] = {
    "roads": _text(road="Road")
    | _real(
        length_m="Length (m)",
        high_m="High risk (m)",
        medium_m="Medium risk (m)",
        low_m="Low risk (m)",
        unknown_m="Not assessed (m)",
    )
    | _MODEL,
    "segments": _text(segment_id="Segment")
    | _ROUTE
    | _real(from_m="From (m)", to_m="To (m)")
    | _text(status="Status", risk="Risk")
    | _SCORE
    | _whole(n_stations="Stations", n_frames="Frames audited", n_high="Frames rated High")
    | _text(captured="Oldest image", advice="Advice")
    | _HAZARDS
    | _MODEL
    | _text(chainage="Chainage", frame_id="Worst frame", credit="Imagery credits")
    | _whole(rank="Rank of its stretch", n_images="Frames with an image", n_reviewed="Frames reviewed"),
    "stretches": _whole(rank="Rank")
    | _ROUTE
    | _text(chainage="Chainage")
    | _real(from_m="From (m)", to_m="To (m)", length_m="Length (m)")
    | _SCORE
    | _real(weight="Weight")
    | _whole(n_frames="Frames audited", n_high="Frames rated High", n_reviewed="Frames reviewed")
    | _text(evidence="Evidence", hazards="Main hazards", advice="Advice", captured="Oldest image")
    | _HAZARDS
    | _text(frame_id="Worst frame", credit="Imagery credits")
    | _MODEL,
    "frames": _text(frame_id="Frame", station_id="Station", segment_id="Segment")
    | _ROUTE
    | _real(chain_m="Chainage (m)")
    | _text(status="Status", reason="Why not audited", risk="Risk", model_risk="Model's risk")
    | _SCORE
    | _real(p_low="Probability of Low", p_medium="Probability of Medium", p_high="Probability of High")
    | _text(scene="Scene", advice="Advice")
    | _HAZARDS
    | _text(source="Imagery source", image_id="Image", file="Photo file", captured="Captured", credit="Credit")
    | _real(heading="Heading (°)", offset_m="Camera to centreline (m)")
    | _MODEL
    | _text(chainage="Chainage", licence="Licence", link="Link", review="Review", note="Reviewer's note")
    | _whole(yaw="Turn from the panorama's centre (°)"),
    "reviews": _text(frame_id="Frame", user="Reviewer", reviewed="Reviewed (UTC)", risk="Risk", note="Note")
    | _text(model_risk="Model's risk at the time")
    | _whole(sampled="In the random sample")
    | _HAZARDS,
    "photos": _text(frame_id="Frame") | {"jpeg": Field("BLOB", "Small photo")},
    "hazards": _text(frame_id="Frame", category="Category", name="Hazard", observed="Observation", severity="Severity"),
    "answers": _text(frame_id="Frame", model_key="Model key", answer="The model's words", logits="Risk logits")
    | _text(served_by="The model that the server used instead")
    | _whole(run_id="Run", tokens="Tokens", overruled="Tokens forced by the grammar"),
    "runs": _text(
        started="Started (UTC)",
        finished="Finished (UTC)",
        outcome="Outcome",
        user="User",
        engine="Engine version",
        settings="Settings",
        model="Model",
        scope="What the model is for",
        quality="Measured quality",
        revision="Model revision",
        adapter="Adapter hash",
        precision="Precision",
        prompt="Instruction hash",
        offsets="Risk offsets",
        model_key="Model key",
    )
    | _whole(
        image_size="Image size (px)",
        audited="Frames audited",
        no_imagery="Stations without imagery",
        unusable="Frames unusable",
        failed="Frames failed",
        pending="Frames pending",
        tokens="Tokens written",
        overruled="Tokens forced by the grammar",
    ),
}


def own_columns(columns: Iterable[str]) -> list[str]:
    """Of the segments' columns, the user's own."""
    return [column for column in columns if column not in ("fid", "geom", *TABLES["segments"])]


def attribute_names(names: list[str]) -> dict[str, str]:
    """Column names for the user's own attributes. One that is taken gets `src_` in front."""
    taken = {"fid", "geom", *TABLES["segments"]}
    own = {name.lower() for name in names}
    columns = {}
    for name in names:
        column = name
        while column.lower() in taken or (column != name and column.lower() in own):
            column = f"src_{column}"
        taken.add(column.lower())
        columns[name] = column
    return columns
