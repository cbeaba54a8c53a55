"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from egarsa.audit.answer import NumberType
from egarsa.model.profile import Precision

Records = Annotated[Path, Argument(help="A JSON Lines file of records.")]
Split = Annotated[Literal["train", "val", "test"], Option(help="Which records to use.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
Report = Annotated[Path | None, Option(help="Also write a full HTML report with plots.")]

Model = Annotated[str, Option(help="A built-in name, a folder or a hub id; with --server, its name there.")]
Device = Annotated[str, Option(help="cpu, cuda, or a numbered GPU such as cuda:1.")]
Server = Annotated[str | None, Option(help="An OpenAI-compatible server's base URL, ending in /v1.")]
Profile = Annotated[str | None, Option(help="The profile of a served model: a built-in name or a folder.")]
Prompt = Annotated[Path | None, Option(help="A text file that replaces the model's instruction.")]
ModelPrecision = Annotated[Precision | None, Option(help="nf4, or full for unquantised. Default: the profile's.")]
Dtype = Annotated[NumberType | None, Option(help="A local model's number type. Default: the device's fastest.")]
ImageSize = Annotated[int | None, Option(help="The longest side in pixels. Default: the profile's.")]
BatchSize = Annotated[
    int | None, Option(help="The most images at a time. Default: what the memory or the server takes.")
]

Results = Annotated[Path, Argument(help="The GeoPackage that an audit wrote.")]
Roads = Annotated[Path, Argument(help="A line layer, in any CRS.")]
Layer = Annotated[str | None, Option(help="The layer, if the file has several.")]
Where = Annotated[str | None, Option(help="An SQL condition that chooses features.")]
Crs = Annotated[str | None, Option(help="The roads' CRS, if the file's is missing or wrong.")]
RoadField = Annotated[str | None, Option(help="Features that share this field's value are one road.")]
Join = Annotated[bool, Option("--join", help="Join features with no road id that meet end to end.")]
StartField = Annotated[str | None, Option(help="The field with each feature's start chainage: metres, or 1+323.")]
Reverse = Annotated[bool, Option("--reverse", help="Run the chainage from each road's other end.")]
Spacing = Annotated[float, Option(help="Metres between stations.")]
Segment = Annotated[float, Option(help="Metres in a segment.")]
MaxOffset = Annotated[float, Option(help="The most metres from camera to centreline.")]
# For the plugin, which hands over a copy in WGS 84.
CopyOf = Annotated[str | None, Option(hidden=True)]
ExportCrs = Annotated[str | None, Option(hidden=True)]

IMAGERY = "mapillary, panoramax, streetview, a photo folder, a photo table or a video. Repeat it, the preferred first."
PhotoFolder = Annotated[Path | None, Option(help="Where a table's file names start. Default: beside it.")]
Since = Annotated[str | None, Option(help="Use no photo older than this, such as 2022 or 2022-06-30.")]
BothDirections = Annotated[bool, Option("--both-directions", help="A frame each way at every station.")]
Gpx = Annotated[Path | None, Option(help="A video's track. Default: the GPX file of the same name.")]
TimeZone = Annotated[str | None, Option(help="The zone of the video camera's clock, such as +06:00 or Asia/Dhaka.")]
TimeOffset = Annotated[float, Option(help="Seconds to add to the video camera's clock.")]
VideoStart = Annotated[str | None, Option(help="stamp or end (what the video's own time marks), track, or a time.")]
DropAnswers = Annotated[
    bool, Option("--overwrite", help="Drop answers that are no longer used, or replace another file.")
]

NewFile = Annotated[Path, Option("--output", "-o", help="A new file.")]
RequiredServer = Annotated[str, Option(help="An OpenAI-compatible server's base URL, ending in /v1.")]
ServedModel = Annotated[str, Option(help="The model's name on the server.")]
