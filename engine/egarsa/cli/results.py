"""Commands on a results file: `review`, `queue`, `photos`, `rank` and `export`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from typer import Argument, Context, Option

from egarsa import pipeline
from egarsa.audit.vocabulary import Category, Risk
from egarsa.cli import options
from egarsa.domain import before_chainage
from egarsa.errors import InputError

Word = TypeVar("Word", Risk, Category)


def review(
    context: Context,
    results: options.Results,
    frame_id: Annotated[str | None, Argument(help="From the frames layer, or from `egarsa queue`.")] = None,
    risk: Annotated[str | None, Option(help="Low, Medium or High.")] = None,
    hazard: Annotated[
        list[str] | None,
        Option(help="A correction such as drainage=High or drainage=none. It confirms the others. May be repeated."),
    ] = None,
    confirm_hazards: Annotated[bool, Option("--confirm-hazards", help="The hazards are right as they stand.")] = False,
    note: str | None = None,
    reviewer: Annotated[str | None, Option(help="Default: your user name.")] = None,
    undo: Annotated[bool, Option("--undo", help="Take back the last verdict on the frame or the site.")] = False,
    site: Annotated[str | None, Option(help="A site_id or a segment_id, for a verdict on a whole site.")] = None,
    status: Annotated[str | None, Option(help="The site is confirmed, dismissed, treated or open.")] = None,
    date: Annotated[str | None, Option(help="The day of the site's verdict. Default: today.")] = None,
    chainage: Annotated[str | None, Option(help="The site's chainage as you saw it. Other ends are refused.")] = None,
    source: Annotated[Path | None, Option("--from", help="A field project, or a sheet of verdicts.")] = None,
    new: Annotated[bool, Option("--new", hidden=True)] = False,
) -> None:
    """Confirm or correct a frame, decide a site, or read verdicts from the field. The map follows."""
    given = {"frame": frame_id, "site": site, "from": source, "risk": risk, "status": status, "undo": undo}
    forms = [{"frame", "risk"}, {"frame", "undo"}, {"site", "status"}, {"site", "undo"}, {"from"}]
    if {name for name, value in given.items() if value} not in forms:
        raise InputError("Give a frame with --risk or --undo, or --site with --status or --undo, or --from.")
    if source:
        imported = pipeline.import_verdicts(results, source, reviewer, context.obj, is_new=new)
        return context.obj.done(str(imported), **vars(imported))
    if site and undo:
        pipeline.undo_site_review(results, site, context.obj)
        return context.obj.done(f"The last verdict on {site} is taken back.")
    if site and status:
        counting = pipeline.review_site(results, site, status, date, note, reviewer, context.obj, chainage=chainage)
        return context.obj.done(f"{site} is {counting}.")
    hazards = {}
    for name, _, level in (text.partition("=") for text in hazard or []):
        hazards[_category(name)] = None if level.strip().lower() in ("none", "not seen") else _word(Risk, level)
    verdict = hazards if hazards or confirm_hazards else None
    if undo:
        frame = pipeline.undo_review(results, str(frame_id), context.obj)
    else:
        frame = pipeline.review(results, str(frame_id), _word(Risk, str(risk)), verdict, note, reviewer, context.obj)
    place = before_chainage(f"{frame.road} ") + frame.chainage
    context.obj.done(f"{place} is {frame.risk}. The model said {frame.model_risk or 'nothing'}.")


def queue(
    context: Context,
    results: options.Results,
    length: Annotated[int, Option(min=1, help="How many frames to list.")] = 20,
    as_json: options.Json = False,
) -> None:
    """List the frames to review next, and how often reviewers have agreed with the model."""
    from egarsa.pipeline.reviewing import funded_sites
    from egarsa.planning.agreement import Agreement
    from egarsa.results import reviews
    from egarsa.results.derived.overview import read_overview
    from egarsa.results.opening import reading

    with reading(results) as file:
        waiting, overview = reviews.queue(file, length, funded_sites(file) or reviews.FIRST_SITES), read_overview(file)
    agreement = Agreement(overview.agreed, overview.sampled)
    low, high = agreement.interval
    facts = {"queue": waiting, "agreed": agreement.agreed, "sampled": agreement.reviewed, "low": low, "high": high}
    summary = (
        f"Reviewers agreed with the model's risk on {agreement.agreed} of {agreement.reviewed} frames of the random "
        f"sample (95% interval {low:.0%} to {high:.0%})."
        if agreement.reviewed
        else "No frame of the random sample has been reviewed yet."
    )
    context.obj.done(json.dumps(facts) if as_json else "\n".join([*map("  ".join, waiting), summary]), **facts)


def photos(
    context: Context,
    results: options.Results,
    frame_ids: Annotated[list[str], Argument(help="From the frames layer.")],
    output: Annotated[Path, Option("--output", "-o", help="A folder.")],
) -> None:
    """Save frames as the model saw them, each as FRAME_ID.jpg. Street View's are never saved."""
    from egarsa.pipeline import reviewing

    output.mkdir(parents=True, exist_ok=True)
    missing = {}
    for frame_id, photo in reviewing.photos(results, frame_ids, context.obj):
        if isinstance(photo, str):
            missing[frame_id] = photo
        else:
            (output / f"{frame_id}.jpg").write_bytes(photo)
    lines = [f"Saved {len(frame_ids) - len(missing)} photo(s) in {output}.", *map(": ".join, missing.items())]
    context.obj.done("\n".join(lines), missing=missing)


def relink(
    context: Context, results: options.Results, folder: Annotated[Path, Argument(help="Where the photos are now.")]
) -> None:
    """Find an audit's photos and videos again, after they were moved apart from it."""
    context.obj.done(f"Found the files of {pipeline.relink(results, folder, context.obj):,} frame(s).")


def rank(
    context: Context,
    results: options.Results,
    window: Annotated[float | None, Option(help="The most metres in a stretch. At first, 500.")] = None,
    weight_field: Annotated[
        str | None, Option(help='A numeric field of the roads, such as traffic; "" for none.')
    ] = None,
) -> None:
    """Change how sites are cut and ranked. The file keeps the settings."""
    count = pipeline.rank(results, window, weight_field, context.obj)
    context.obj.done(f"Ranked {count:,} stretch(es).", count=count)


def export(
    context: Context,
    results: options.Results,
    output: Annotated[
        Path, Option("--output", "-o", help=".shp, .zip, .gpkg, .geojson, .kml, .csv, .xlsx, .html, .gpx or .qgs.")
    ],
    layer: Annotated[Literal["segments", "stretches", "frames", "spots"], Option(help="What a row is.")] = "segments",
    priority: Annotated[int | None, Option(help="Only rows of this priority, 1 to 4, or a more urgent one.")] = None,
    min_risk: Annotated[
        str | None,
        Option(help="Low, Medium, High, or any, which includes what is not assessed. Without --priority: High."),
    ] = None,
    site: Annotated[list[str] | None, Option(help="Only this site, by its site_id. May be repeated.")] = None,
    where: Annotated[list[str] | None, Option(help='Only rows with, say, "crashes>0". May be repeated.')] = None,
    # The plugin's list of sites can be longer than a command line.
    sites_file: Annotated[Path | None, Option(hidden=True)] = None,
    hazard: Annotated[list[str] | None, Option(help="Only rows with this hazard. May be repeated.")] = None,
    road: Annotated[list[str] | None, Option(help="Only this road. May be repeated.")] = None,
    top: Annotated[int | None, Option(help="Only the best-ranked N stretches.")] = None,
    top_km: Annotated[float | None, Option(help="Only the best-ranked stretches that fit in K kilometres.")] = None,
    crs: Annotated[str | None, Option(help="Default: the road layer's own; WGS 84 for GeoJSON and KML.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write the road that needs attention as a shapefile, or in another format."""
    selection = pipeline.Selection(
        layer=layer,
        hazards=tuple(map(_category, hazard or [])),
        roads=tuple(road or []),
        top=top,
        top_km=top_km,
        priority=priority,
        where=tuple(where or []),
        sites=(*(site or []), *(sites_file.read_text("utf-8").split() if sites_file else [])),
    )
    if min_risk:
        selection = replace(selection, min_risk=None if min_risk.lower() == "any" else _word(Risk, min_risk))
    extract = pipeline.export(results, output, selection, crs, overwrite)
    text = f"Wrote {len(extract.rows):,} {extract.layer} to {output}. Not assessed: {extract.about['Not assessed']}."
    if not (crs or extract.crs):
        text += " This old results file does not record the roads' CRS, so this is in WGS 84. For another, give --crs."
    context.obj.done(text, count=len(extract.rows))


def _category(name: str) -> Category:
    by_field = {category.field: category for category in Category}
    return by_field.get(name.strip().lower()) or _word(Category, name)


def _word(kind: type[Word], text: str) -> Word:
    try:
        return kind(text)
    except ValueError:
        raise InputError(f"{text!r} is not one of: {', '.join(kind)}.") from None
