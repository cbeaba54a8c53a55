"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from egarsa.imagery.registry import SERVICES
from egarsa.model.profile import Precision
from egarsa.options import flags

Records = Annotated[Path, Argument(help="A JSON Lines file of records.")]
Split = Annotated[Literal["train", "val", "test"], Option(help="Which records to use.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
Report = Annotated[Path | None, Option(help="Also write a full HTML report with plots.")]

Model = Annotated[str, Option(help="A built-in name, a folder or a hub id; with --server, its name there.")]
Device = Annotated[str, Option(help="cpu, cuda, or a numbered GPU such as cuda:1.")]
ModelPrecision = Annotated[Precision | None, Option(help="nf4, or full for unquantised. The default is the profile's.")]

Results = Annotated[Path, Argument(help="The GeoPackage that an audit wrote.")]
Roads = Annotated[Path, Argument(help="A line layer, in any CRS.")]
Imagery = Annotated[
    list[str] | None,
    Option(help=f"{', '.join(SERVICES)}, a photo folder, a photo table or a video. Repeat it, the preferred first."),
]
PhotoFolder = Annotated[Path | None, Option(help="Where a table's file names start. The default is beside it.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing file.")]
DropAnswers = Annotated[
    bool, Option("--overwrite", help="Drop answers that are no longer used, or replace another file.")
]

NewFile = Annotated[Path, Option("--output", "-o", help="A new file.")]
RequiredServer = Annotated[str, Option(help="An OpenAI-compatible server's base URL, ending in /v1.")]
ServedModel = Annotated[str, Option(help="The model's name on the server.")]

Command = Callable[..., None]


def expanded(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Gives a command an option for each field of its dataclass parameters, and hands it the dataclasses filled in."""

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        groups: dict[str, Any] = {
            name: given.annotation for name, given in own.items() if is_dataclass(given.annotation)
        }
        members = {name: [f for f in fields(group) if f.name not in without] for name, group in groups.items()}
        parameters = [given.replace(kind=given.KEYWORD_ONLY) for name, given in own.items() if name not in groups]
        for name, group in groups.items():
            for member in members[name]:
                details = {"help": member.metadata["description"], "hidden": member.metadata["hidden"]}
                annotation = Annotated[member.type, Option(flags(group)[member.name], **details)]  # type: ignore[name-defined]
                kind = inspect.Parameter.KEYWORD_ONLY
                parameters.append(inspect.Parameter(member.name, kind, default=member.default, annotation=annotation))

        @functools.wraps(command)
        def run(**given: Any) -> None:
            filled = {n: group(**{f.name: given.pop(f.name) for f in members[n]}) for n, group in groups.items()}
            command(**given, **filled)

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
