"""`egarsa audit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from egarsa.cli import options
from egarsa.errors import Stopped
from egarsa.model.profile import DEFAULT_MODEL


def audit(
    context: Context,
    roads: Annotated[Path, Argument(help="A line layer, in any CRS.")],
    output: Annotated[Path, Option("--output", "-o", help="The GeoPackage to write, or to continue.")],
    imagery: Annotated[str, Option(help="streetview, a folder of geotagged photos, or a table of photos.")],
    photo_folder: Annotated[Path | None, Option(help="Where a table's file names start. Default: beside it.")] = None,
    budget: Annotated[int, Option(help="The most Street View images that this run may be billed for.")] = 10_000,
    layer: Annotated[str | None, Option(help="The layer, if the file has several.")] = None,
    where: Annotated[str | None, Option(help="An SQL condition that chooses features.")] = None,
    crs: Annotated[str | None, Option(help="The roads' CRS, if the file's is missing or wrong.")] = None,
    road_field: Annotated[str | None, Option(help="Features that share this field's value are one road.")] = None,
    spacing: Annotated[float, Option(help="Metres between stations.")] = 50,
    segment: Annotated[float, Option(help="Metres in a segment.")] = 100,
    max_offset: Annotated[float, Option(help="The most metres from camera to centreline.")] = 25,
    model: options.Model = DEFAULT_MODEL,
    device: options.Device = "cuda",
    server: options.Server = None,
    profile: options.Profile = None,
    prompt: options.Prompt = None,
    precision: options.ModelPrecision = None,
    image_size: options.ImageSize = None,
    batch_size: options.BatchSize = 8,
    operating_point: Annotated[bool, Option("--operating-point", help="Apply the profile's risk offsets.")] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Drop answers that this run does not use, or replace another file.")
    ] = False,
) -> None:
    """Audit roads from street-level photos, into a styled GeoPackage.

    Google's terms restrict deriving data from Street View, so you need the right to that use. Your own photos
    have no such limit.
    """
    from egarsa import pipeline

    summary = pipeline.audit(
        roads,
        output,
        imagery,
        pipeline.ModelOptions(
            model,
            device,
            server,
            profile,
            prompt,
            precision=precision,
            image_size=image_size,
            operating_point=operating_point,
            batch_size=batch_size,
        ),
        pipeline.RoadOptions(layer, where, crs, road_field, spacing, segment, max_offset),
        photo_folder=photo_folder,
        budget=budget,
        overwrite=overwrite,
        feedback=context.obj,
    )
    counts = ", ".join(f"{count} {status.replace('_', ' ')}" for status, count in summary.counts.items() if count)
    context.obj.done(f"Wrote {output}. Frames: {counts}.", counts=summary.counts, model=summary.provenance.model)
    if failed := summary.counts["failed"]:
        raise Stopped(f"{failed} frame(s) failed; the frames layer says why. The same run again retries them.")
