"""The options of a plan or an audit. Processing's parameters and the dock's form are both built from this list."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any

from .declarations import DEFAULTS, SERVICES
from .words import tr

# Saved Processing models hold these numbers. Each service declares its own.
FOLDER, TABLE, VIDEO = 0, 1, 5
SERVICE_AT = {service["processing_index"]: name for name, service in SERVICES.items()}
# The parameters that choose imagery, in order of preference.
SOURCES = ("IMAGERY", "IMAGERY_2", "IMAGERY_3")
ON_SERVER = "server"


class Kind(Enum):
    TEXT = auto()
    NUMBER = auto()
    SWITCH = auto()
    FILE = auto()
    FOLDER = auto()
    # A field of the road layer.
    FIELD = auto()
    IMAGERY = auto()
    # A table or a point layer.
    TABLE = auto()
    # The id of stored credentials. The engine gets the key in the variable of this name, with EGARSA_ in front.
    KEY = auto()
    OUTPUT = auto()


@dataclass(frozen=True)
class Option:
    name: str
    kind: Kind
    label: str
    # The dock's label, where Processing's is too long for it.
    short_label: str = ""
    advanced: bool = True
    audit_only: bool = False
    # The dock shows it only for these kinds of imagery, or ON_SERVER.
    needed_for: tuple[int | str, ...] = ()
    # An example for a text, the filter of a file, or the unit of a number.
    hint: str = ""
    # The least and the most of a number, and its decimals.
    bounds: tuple[float, float, int] = (1, 100_000, 0)
    # In the dock, a text may be chosen from these labels with their values.
    choices: tuple[tuple[str, str], ...] = ()

    @property
    def flag(self) -> str:
        return "--" + self.name.lower().replace("_", "-")

    @property
    def is_passed_on(self) -> bool:
        """Whether the engine takes its value as it is, under its flag."""
        return self.flag in DEFAULTS

    @property
    def default(self) -> Any:
        if self.kind is Kind.OUTPUT:
            # Processing's temporary file would lose hours of work when QGIS closes.
            return str(Path.home() / "road-audit.gpkg")
        return FOLDER if self.name == SOURCES[0] else DEFAULTS.get(self.flag)


def source_names() -> dict[int, str]:
    """Returns the kinds of imagery by their number. The user's own come first, and billed services last."""
    own = {
        FOLDER: tr("Folder of geotagged photos"),
        TABLE: tr("Table or point layer of photos"),
        VIDEO: tr("Video with a GPX track"),
    }
    services = sorted(SERVICES.values(), key=lambda service: service["usd_per_image"])
    return {**own, **{service["processing_index"]: tr(service["label"] or service["title"]) for service in services}}


def survey_options() -> list[Option]:
    return [*_road_options(), *_imagery_options(), *_key_options(), *_model_options(), *_output_options()]


def with_labels(message: str, flags: list[str]) -> str:
    """The engine names options by their flags. In the dock they have labels."""
    labels = {option.flag: option.short_label or option.label for option in survey_options()}
    labels["--points"] = tr("Numbers on points")
    for flag in sorted(set(flags) & labels.keys(), key=len, reverse=True):
        message = message.replace(flag, f"“{labels[flag]}”")
    return message


def _road_options() -> list[Option]:
    road_id = tr("Road id (features that share it are one road)")
    return [
        Option("ROAD_FIELD", Kind.FIELD, road_id, tr("Road id"), advanced=False),
        Option("START_FIELD", Kind.FIELD, tr("Start chainage")),
        Option("JOIN", Kind.SWITCH, tr("Join pieces that have no road id")),
        Option("REVERSE", Kind.SWITCH, tr("Reverse the chainage")),
        Option("SPACING", Kind.NUMBER, tr("Metres between stations"), tr("Station every"), hint=" m"),
        Option("SEGMENT", Kind.NUMBER, tr("Metres in a segment"), tr("Segment length"), hint=" m"),
        Option(
            "MAX_OFFSET", Kind.NUMBER, tr("Most metres from camera to centreline"), tr("Farthest camera"), hint=" m"
        ),
    ]


def _imagery_options() -> list[Option]:
    tables = tr("Tables and point layers") + " (*.csv *.tsv *.txt *.xlsx *.gpkg *.shp *.geojson)"
    videos = tr("Videos") + " (*.mp4 *.MP4 *.mov *.MOV *.m4v *.mkv *.avi *.AVI *.ts *.mts *.MTS *.webm)"
    starts = (
        (tr("Work it out"), ""),
        (tr("At the file's time"), "stamp"),
        (tr("Ends at the file's time"), "end"),
        (tr("With the track"), "track"),
    )
    # A folder may hold clips.
    video = partial(Option, needed_for=(VIDEO, FOLDER))
    basic = partial(Option, advanced=False)
    return [
        basic("IMAGERY", Kind.IMAGERY, tr("Imagery")),
        basic("IMAGERY_2", Kind.IMAGERY, tr("Fill its gaps from"), tr("Gaps from")),
        Option("IMAGERY_3", Kind.IMAGERY, tr("Fill the remaining gaps from"), tr("Last gaps from")),
        basic("PHOTO_FOLDER", Kind.FOLDER, tr("Photo folder"), tr("Photos"), needed_for=(FOLDER,)),
        basic(
            "PHOTO_TABLE", Kind.TABLE, tr("Photo table or point layer"), tr("Table"), needed_for=(TABLE,), hint=tables
        ),
        basic("VIDEO", Kind.FILE, tr("Video"), needed_for=(VIDEO,), hint=videos),
        Option("SINCE", Kind.TEXT, tr("Oldest date (2022 or 2022-06-30)"), tr("Oldest date"), hint="2022-06-30"),
        Option("BOTH_DIRECTIONS", Kind.SWITCH, tr("Audit both directions")),
        video("GPX", Kind.FILE, tr("The video's track, if it has another name"), tr("Track")),
        video("TIME_LAPSE", Kind.NUMBER, tr("Time-lapse factor"), bounds=(0, 10_000, 1)),
        video("TIME_ZONE", Kind.TEXT, tr("Time zone of the video camera (+06:00)"), tr("Camera's zone"), hint="+06:00"),
        video("TIME_OFFSET", Kind.NUMBER, tr("Seconds to add to its clock"), tr("Clock offset"), bounds=(-1e8, 1e8, 1)),
        video(
            "VIDEO_START", Kind.TEXT, tr("Video start (stamp, end, track or a time)"), tr("Video start"), choices=starts
        ),
    ]


def _key_options() -> list[Option]:
    keys = [
        Option(name, Kind.KEY, tr(label), advanced=group == "optional_keys", needed_for=(service["processing_index"],))
        for service in SERVICES.values()
        for group in ("keys", "optional_keys")
        for name, label in dict(service[group]).items()
    ]
    billed = tuple(service["processing_index"] for service in SERVICES.values() if service["usd_per_image"])
    budget = Option(
        "BUDGET", Kind.NUMBER, tr("Most images billed"), audit_only=True, needed_for=billed, bounds=(0, 1e9, 0)
    )
    return [*keys, budget]


def _model_options() -> list[Option]:
    devices = (
        (tr("This computer's GPU"), "cuda"),
        (tr("Its second GPU"), "cuda:1"),
        (tr("Its CPU, far slower"), "cpu"),
        (tr("A model server"), ON_SERVER),
    )
    audit = partial(Option, audit_only=True)
    served = partial(Option, needed_for=(ON_SERVER,))
    address = "http://localhost:8000/v1"
    return [
        Option("MODEL", Kind.TEXT, tr("Model (name, folder or hub id)"), tr("Model"), advanced=False),
        Option("DEVICE", Kind.TEXT, tr("Device (cuda, cuda:1 or cpu)"), tr("Runs on"), advanced=False, choices=devices),
        served("SERVER", Kind.TEXT, tr("Model server (URL ending in /v1)"), tr("Server"), advanced=False, hint=address),
        served("SERVER_KEY", Kind.KEY, tr("Model server key"), tr("Server key"), audit_only=True),
        served("PROFILE", Kind.TEXT, tr("Profile of the served model"), tr("Served profile")),
        Option("PROMPT", Kind.FILE, tr("Instruction file")),
        audit("OPERATING_POINT", Kind.SWITCH, tr("Apply the model's operating point")),
        audit("ALLOW_CHANCE_LEVEL", Kind.SWITCH, tr("Allow a model no better than chance")),
    ]


def _output_options() -> list[Option]:
    return [
        Option("OUTPUT", Kind.OUTPUT, tr("Results"), advanced=False, hint="GeoPackage (*.gpkg)"),
        Option(
            "MAX_FRAMES",
            Kind.NUMBER,
            tr("Most frames in this run, chosen to find the worst road"),
            tr("Most frames"),
            audit_only=True,
            bounds=(0, 1e9, 0),
        ),
        Option("OVERWRITE", Kind.SWITCH, tr("Drop answers that are no longer used")),
    ]
