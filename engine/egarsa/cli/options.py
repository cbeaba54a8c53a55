"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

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
ImageSize = Annotated[int | None, Option(help="The longest side in pixels. Default: the profile's.")]
BatchSize = Annotated[int, Option(help="Images at a time.")]
