"""`egarsa experts …`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

from egarsa.cli import options
from egarsa.cli.output import print_tables

app = typer.Typer(no_args_is_help=True, help="Turn experts' audit reports into records.")

Reports = Annotated[Path, Argument(help="A CSV or XLSX sheet with location, photo, finding and risk columns.")]


@app.command("map")
def map_command(
    context: Context,
    reports: Reports,
    output: options.NewFile,
    server: options.RequiredServer,
    model: options.ServedModel,
) -> None:
    """Map free-text findings to the twelve categories with two models, into a sheet for adjudication."""
    from egarsa.dataset.experts.mapping import map_findings, mapping_tables

    mapped = map_findings(reports, output, server, model, context.obj)
    print_tables(mapping_tables(mapped))
    context.obj.done(
        f"Wrote {output}. In each row that has a to_do, put a category or the word ambiguous under decision."
    )


@app.command()
def agreement(mapping: Annotated[Path, Argument(help="The sheet that `map` wrote.")]) -> None:
    """Show how the two models and the adjudicator agreed, and each category's terms."""
    from egarsa.dataset.experts.mapping import mapping_tables, read_mapping

    print_tables(mapping_tables(read_mapping(mapping)))


@app.command()
def align(context: Context, reports: Reports, output: options.NewFile) -> None:
    """Prepare a sheet in which a person says which photos show which findings."""
    from egarsa.dataset.experts.building import write_alignment

    context.obj.done(
        f"Wrote {write_alignment(reports, output, context.obj)} rows to {output}. Put yes or no under visible."
    )


@app.command()
def build(
    context: Context,
    reports: Reports,
    output: options.NewFile,
    mapping: Annotated[Path | None, Option(help="The sheet from `map`, for findings with no category.")] = None,
    alignment: Annotated[Path | None, Option(help="The sheet from `align`, filled in.")] = None,
) -> None:
    """Build gold and silver records."""
    from egarsa.dataset.experts.building import build_records

    built = build_records(reports, output, mapping, alignment, context.obj)
    tiers = ", ".join(f"{count} {tier}" for tier, count in Counter(record.source for record in built.records).items())
    context.obj.done(
        f"Wrote {output}: {tiers}. Held out: {len(built.held_out)} ambiguous finding(s), {built.unshown} that no "
        f"photo shows, and {built.bare_photos} photo(s) with no finding."
    )
