"""`egarsa plan` and `egarsa audit`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from egarsa import pipeline
from egarsa.cli import options
from egarsa.errors import Stopped, requires_extra
from egarsa.model.profile import DEFAULT_MODEL


def plan(
    context: Context,
    roads: options.Roads,
    output: Annotated[Path | None, Option("--output", "-o", help="A GeoPackage for the coverage map.")] = None,
    imagery: Annotated[list[str] | None, Option(help=options.IMAGERY)] = None,
    as_json: options.Json = False,
    layer: options.Layer = None,
    where: options.Where = None,
    crs: options.Crs = None,
    road_field: options.RoadField = None,
    join: options.Join = False,
    start_field: options.StartField = None,
    reverse: options.Reverse = False,
    spacing: options.Spacing = 50,
    segment: options.Segment = 100,
    max_offset: options.MaxOffset = 25,
    export_crs: options.ExportCrs = None,
    copy_of: options.CopyOf = None,
    photo_folder: options.PhotoFolder = None,
    since: options.Since = None,
    both_directions: options.BothDirections = False,
    gpx: options.Gpx = None,
    time_zone: options.TimeZone = None,
    time_offset: options.TimeOffset = 0,
    video_start: options.VideoStart = None,
    model: Annotated[str | None, Option(help="The model to plan for. Default: the last one in the output.")] = None,
    device: options.Device = "cuda",
    server: options.Server = None,
    precision: options.ModelPrecision = None,
    image_size: options.ImageSize = None,
    overwrite: options.DropAnswers = False,
) -> None:
    """Show what an audit would cover, cost and take. No model is loaded, and nothing is billed."""
    figures = pipeline.plan(
        roads,
        output,
        imagery or [],
        pipeline.ModelOptions(model, device, server, precision=precision, image_size=image_size) if model else None,
        overwrite=overwrite,
        **_survey_options(context),
    )
    text = json.dumps(asdict(figures), indent=1) if as_json else str(figures)
    context.obj.done(text, plan=asdict(figures))
    if figures.unresolved:
        raise Stopped(f"The search failed at {figures.unresolved:,} station(s). The same command tries them again.")


def audit(
    context: Context,
    roads: options.Roads,
    output: Annotated[Path, Option("--output", "-o", help="The GeoPackage to write, or to continue.")],
    imagery: Annotated[list[str], Option(help=options.IMAGERY)],
    budget: Annotated[int, Option(min=0, help="The most Street View images that this run may be billed for.")] = 10_000,
    layer: options.Layer = None,
    where: options.Where = None,
    crs: options.Crs = None,
    road_field: options.RoadField = None,
    join: options.Join = False,
    start_field: options.StartField = None,
    reverse: options.Reverse = False,
    spacing: options.Spacing = 50,
    segment: options.Segment = 100,
    max_offset: options.MaxOffset = 25,
    export_crs: options.ExportCrs = None,
    copy_of: options.CopyOf = None,
    photo_folder: options.PhotoFolder = None,
    since: options.Since = None,
    both_directions: options.BothDirections = False,
    gpx: options.Gpx = None,
    time_zone: options.TimeZone = None,
    time_offset: options.TimeOffset = 0,
    video_start: options.VideoStart = None,
    model: options.Model = DEFAULT_MODEL,
    device: options.Device = "cuda",
    server: options.Server = None,
    precision: options.ModelPrecision = None,
    image_size: options.ImageSize = None,
    profile: options.Profile = None,
    prompt: options.Prompt = None,
    batch_size: options.BatchSize = None,
    dtype: options.Dtype = None,
    allow_chance_level: Annotated[
        bool, Option("--allow-chance-level", help="Use a model that was measured to be no better than chance.")
    ] = False,
    operating_point: Annotated[bool, Option("--operating-point", help="Apply the profile's risk offsets.")] = False,
    overwrite: options.DropAnswers = False,
) -> None:
    """Audit roads from street-level photos, into a styled GeoPackage.

    Google's terms restrict deriving data from Street View, so you need the right to that use. Your own photos
    have no such limit, and Mapillary's and Panoramax's are openly licensed.
    """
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
            dtype=dtype,
            allow_chance_level=allow_chance_level,
        ),
        budget=budget,
        overwrite=overwrite,
        **_survey_options(context),
    )
    counts = ", ".join(f"{count} {status.replace('_', ' ')}" for status, count in summary.counts.items() if count)
    context.obj.done(f"Wrote {output}. Frames: {counts}.", counts=summary.counts, model=summary.provenance.model)
    if failed := summary.counts["failed"]:
        raise Stopped(f"{failed} frame(s) failed; the frames layer says why. The same run again retries them.")


def cache(
    context: Context,
    clear: Annotated[bool, Option("--clear", help="Empty the cache of images.")] = False,
    drop_originals: Annotated[
        bool, Option("--drop-originals", help="Delete each downloaded model whose NF4 weights are kept.")
    ] = False,
) -> None:
    """Show or clear the cache of Mapillary's and Panoramax's images, or free the disk of original models."""
    from egarsa.imagery.online.cache import ImageCache

    if drop_originals:
        with requires_extra("model"):
            from egarsa.model.local import folders

        context.obj.done(f"Freed {folders.drop_originals() / 1e9:.1f} GB.")
        return
    images = ImageCache()
    if clear:
        images.clear()
    context.obj.done(images.describe())


def _survey_options(context: Context) -> dict[str, Any]:
    """The options of roads and imagery, which both commands take."""
    given = context.params
    roads = "layer where crs road_field spacing segment max_offset join start_field reverse export_crs copy_of"
    gpx, folder = (given[name] and Path(given[name]) for name in ("gpx", "photo_folder"))
    clock = given["time_zone"], given["time_offset"], given["video_start"]
    return {
        "sampling": pipeline.RoadOptions(*(given[name] for name in roads.split())),
        "choice": pipeline.ImageryOptions(given["since"], given["both_directions"], gpx, *clock),
        "photo_folder": folder,
        "feedback": context.obj,
    }
