"""`egarsa plan` and `egarsa audit`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from egarsa import pipeline
from egarsa.cli import options
from egarsa.corridor.options import RoadOptions
from egarsa.errors import Stopped, requires_extra
from egarsa.imagery.options import ImageryOptions
from egarsa.imagery.registry import DEFAULT_BUDGET
from egarsa.model.options import ModelOptions

# These suit predictions, and not a map.
NOT_FOR_AUDITS = ("single_hazard_prompt", "constrained", "vision_cache")


@options.expanded(without=NOT_FOR_AUDITS)
def plan(
    context: Context,
    roads: options.Roads,
    sampling: RoadOptions,
    choice: ImageryOptions,
    settings: ModelOptions,
    output: Annotated[Path | None, Option("--output", "-o", help="A GeoPackage for the coverage map.")] = None,
    imagery: options.Imagery = None,
    photo_folder: options.PhotoFolder = None,
    as_json: options.Json = False,
    overwrite: options.DropAnswers = False,
) -> None:
    """Show what an audit would cover, cost and take. No model is loaded, and nothing is billed.

    Without --model or its options, the figures are for the model that last ran into the output.
    """
    sources = map(context.get_parameter_source, ("model", "profile", "prompt", "precision", "image_size"))
    figures = pipeline.plan(
        roads,
        output,
        imagery or [],
        settings if any(source and source.name == "COMMANDLINE" for source in sources) else None,
        sampling,
        choice=choice,
        photo_folder=photo_folder,
        overwrite=overwrite,
        feedback=context.obj,
    )
    text = json.dumps(asdict(figures), indent=1) if as_json else str(figures)
    context.obj.done(text, plan=asdict(figures))
    if figures.unresolved:
        raise Stopped(f"The search failed at {figures.unresolved:,} station(s). The same command tries them again.")


@options.expanded(without=NOT_FOR_AUDITS)
def audit(
    context: Context,
    roads: options.Roads,
    output: Annotated[Path, Option("--output", "-o", help="The GeoPackage to write, or to continue.")],
    imagery: options.Imagery,
    sampling: RoadOptions,
    choice: ImageryOptions,
    settings: ModelOptions,
    photo_folder: options.PhotoFolder = None,
    budget: Annotated[int, Option(min=0, help="The most images that this run may be billed for.")] = DEFAULT_BUDGET,
    max_frames: Annotated[
        int | None, Option(min=1, help="Audit at most so many more frames, chosen to find the worst road.")
    ] = None,
    overwrite: options.DropAnswers = False,
) -> None:
    """Audit roads from street-level photos, into a styled GeoPackage.

    Google's terms restrict deriving data from Street View, so you need the right to that use. Your own photos
    have no such limit, and Mapillary's and Panoramax's are openly licensed.
    """
    summary = pipeline.audit(
        roads,
        output,
        imagery or [],
        settings,
        sampling,
        choice=choice,
        photo_folder=photo_folder,
        budget=budget,
        max_frames=max_frames,
        overwrite=overwrite,
        feedback=context.obj,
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

        context.obj.done(f"Freed {folders.drop_originals(context.obj) / 1e9:.1f} GB.")
        return
    images = ImageCache()
    if clear:
        images.clear()
    context.obj.done(images.describe())
