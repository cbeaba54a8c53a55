"""`egarsa dataset …`."""

import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

from egarsa.cli import options
from egarsa.cli.output import print_tables
from egarsa.errors import InputError, Stopped, requires_extra

app = typer.Typer(no_args_is_help=True, help="Check, split, describe and download training records.")


@app.command()
def check(context: Context, records: options.Records) -> None:
    """Check every line, every image, and that no location crosses splits."""
    from egarsa.dataset.records import read_records, require_images
    from egarsa.dataset.splits import refuse_leaks

    rows = read_records(records)
    unrestored = sum(bool(row.pano_id) and not row.has_image for row in rows)
    require_images([row for row in rows if row.has_image or not row.pano_id])
    refuse_leaks(rows)
    waiting = f" {unrestored} await `egarsa dataset restore`." if unrestored else ""
    context.obj.done(f"{len(rows)} sound records: {_by_split(row.split for row in rows)}.{waiting}")


@app.command()
def split(
    context: Context,
    records: options.Records,
    output: Annotated[Path, Option("--output", "-o", help="A new records file.")],
    val: Annotated[float, Option(help="The share for validation.")] = 0.11,
    test: Annotated[float, Option(help="The share for testing.")] = 0.16,
    seed: int = 0,
    like: Annotated[Path | None, Option(help="Earlier records. A place that they show keeps its split.")] = None,
) -> None:
    """Give each record that lacks one a split, by location."""
    from egarsa.dataset.records import read_records, require_new, write_records
    from egarsa.dataset.splits import assign_splits, split_like

    require_new(output)
    rows = read_records(records)
    rows = assign_splits(split_like(rows, read_records(like)) if like else rows, (1 - val - test, val, test), seed)
    write_records(output, rows)
    context.obj.done(f"Wrote {output}: {_by_split(row.split for row in rows)}.")


@app.command()
def stats(records: options.Records, as_json: options.Json = False, report: options.Report = None) -> None:
    """Describe the corpus as the paper does."""
    from egarsa.dataset.records import read_records
    from egarsa.dataset.report import plots, tables
    from egarsa.dataset.statistics import describe
    from egarsa.io.html_report import write_page

    corpus = describe(read_records(records))
    if report:
        write_page(report, f"The corpus {records.name}", [plots(corpus), *tables(corpus)])
    if as_json:
        print(corpus.model_dump_json(indent=1))
    else:
        print_tables(tables(corpus))


@app.command()
def download(
    context: Context,
    output: Annotated[Path, Option("--output", "-o", help="A folder for records.jsonl and its images.")],
    source: Annotated[str | None, Option(help="Another hub id, or a folder with a copy.")] = None,
) -> None:
    """Download BD-ARSA with its splits. Its Street View images come with `restore`."""
    with requires_extra("train"):
        from egarsa.dataset import bdarsa

    rows = bdarsa.download(output, context.obj, source or bdarsa.BD_ARSA)
    context.obj.done(f"Wrote {output / 'records.jsonl'}: {_by_split(row.split for row in rows)}. {bdarsa.CREDIT}")


@app.command()
def restore(
    context: Context,
    records: options.Records,
    split: Annotated[list[str], Option(help="train, val or test. May be repeated.")],
    yes: Annotated[bool, Option("--yes", help="Accept the cost and the terms without being asked.")] = False,
) -> None:
    """Fetch and store records' Street View images. This is billed, and Google's terms restrict it."""
    from egarsa.dataset.restore import Restoration
    from egarsa.imagery.registry import SERVICES

    restoration, google = Restoration(records, split), SERVICES["streetview"]
    if restoration.views:
        context.obj.warning(f"This fetches and stores {google.price(len(restoration.views))}.\n{google.terms}")
        if not (yes or (sys.stdin.isatty() and typer.confirm("Do you have that right, and accept the cost?"))):
            raise InputError("Nothing was fetched. To accept the cost and the terms, give --yes.")
    outcome = restoration.run(context.obj)
    report = f"Restored {outcome.restored} record(s)."
    if outcome.vanished:
        report += f" {len(outcome.vanished)} whose panorama has vanished moved to {restoration.vanished_path}."
    context.obj.done(report)
    if outcome.failed:
        raise Stopped(f"{outcome.failed} image(s) could not be fetched. The same command retries them.")


@app.command()
def reviews(
    context: Context,
    results: Annotated[list[Path], Argument(help="Results files.")],
    output: Annotated[Path, Option("--output", "-o", help="A new records file. The images go beside it.")],
) -> None:
    """Turn the reviews in results files into expert records. Street View frames are left out."""
    from egarsa.dataset.frames import records_from_reviews

    records = records_from_reviews(results, output, context.obj)
    context.obj.done(f"Wrote {len(records)} record(s) to {output}. `egarsa dataset split` assigns their splits.")


def _by_split(splits: Iterable[str | None]) -> str:
    return ", ".join(f"{count} {split or 'without a split'}" for split, count in Counter(splits).items())
