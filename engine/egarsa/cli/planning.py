"""Commands for planners: `summary`, `context`, `works`, `rates` and `compare`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

from egarsa import pipeline
from egarsa.cli import options
from egarsa.cli.output import print_tables
from egarsa.errors import InputError
from egarsa.io.cells import parse_number, refuse_doubtful_numbers
from egarsa.options import DEFAULT_WITHIN_M

Layer = Annotated[str | None, Option(help="The layer, if its file has several.")]
PRINTED = ("length_m", "unknown_m", "high_m", "p1_m", "p2_m", "est", "sites")


def summary(
    context: Context,
    results: Annotated[list[Path], Argument(help="One results file, or several.")],
    by: Annotated[str | None, Option(help="Add up by this field of the roads, or this context.")] = None,
    onto: Annotated[Path | None, Option(help="Add up on a copy of these sections or districts.")] = None,
    layer: Layer = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A file for the table. Without --by, by road.")
    ] = None,
    crs: Annotated[str | None, Option(help="The output's CRS. The default is that of --onto, or of the roads.")] = None,
    crashes: Annotated[str | None, Option(help="The context that counts crashes, if not named so.")] = None,
    traffic: Annotated[str | None, Option(help="The field with the traffic, if not aadt, adt or traffic.")] = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Show the kilometres by priority and how sure they are, or add them up by road, section or district."""
    if not (by or onto or output or len(results) > 1):
        figures = pipeline.summary(results[0], crashes, traffic)
        context.obj.done(json.dumps(asdict(figures), indent=1) if as_json else str(figures), summary=asdict(figures))
        return
    if crashes or traffic:
        raise InputError(
            "--crashes and --traffic are for the figures of one whole audit. Leave out --by, --onto and -o."
        )
    table = pipeline.summarise(
        results, output, by=by, onto=onto, layer=layer, crs=crs, overwrite=overwrite, feedback=context.obj
    )
    if as_json:
        print(json.dumps([{name: row[name] for name in table.fields} for row in table.rows], indent=1))
    elif output:
        context.obj.done(f"Wrote {len(table.rows):,} row(s) to {output}.", count=len(table.rows))
    else:
        from egarsa.io.html_report import Table

        names = [next(iter(table.fields)), *PRINTED]
        rows = [
            [str(row[names[0]]), *("" if row[n] is None else f"{row[n]:,.0f}" for n in PRINTED)] for row in table.rows
        ]
        print_tables([Table("Summary", [table.fields[name].alias for name in names], rows, table.about["Priority"])])


def context(
    context: Context,
    results: options.Results,
    source: Annotated[Path, Argument(metavar="LAYER", help="Points, lines or polygons; or a table with positions.")],
    name: Annotated[str, Option("--as", help="The name of the new field, such as crashes.")],
    within: Annotated[float, Option(help="The most metres from a feature to the road.")] = DEFAULT_WITHIN_M,
    field: Annotated[str | None, Option(help="Take this field's value, in place of counting the features.")] = None,
    points: Annotated[
        Literal["add", "along"] | None,
        Option(help="Numbers on points are added up, as crashes are, or hold along their road, as traffic does."),
    ] = None,
    layer: Layer = None,
) -> None:
    """Attach crashes, schools, traffic counts, districts or any other layer to the segments and sites."""
    attached = pipeline.context(
        results, source, name, within, field=field, points=points, layer=layer, feedback=context.obj
    )
    context.obj.done(str(attached), count=attached.segments)


def works(
    context: Context,
    results: options.Results,
    output: Annotated[Path, Option("--output", "-o", help=".xlsx, .csv, .gpkg, .shp, .zip or .geojson.")],
    rates: Annotated[Path | None, Option(help="Your sheet of rates. The results file keeps it.")] = None,
    budget: Annotated[str | None, Option(metavar="AMOUNT", help="Fund sites in order of rank, up to this.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """List each site's treatments, with their quantities and costs."""
    try:
        refuse_doubtful_numbers([budget or ""])
        amount = None if budget is None else parse_number(budget)
    except ValueError as fault:
        raise InputError(f"The budget must be a number with no currency: {fault}.") from None
    listed = pipeline.works(results, output, rates, amount, overwrite=overwrite, feedback=context.obj)
    figures = {name: value for name, value in vars(listed).items() if name != "table"}
    context.obj.done(f"Wrote {output}. {listed}", count=len(listed.table.rows), works=figures)


def rates(
    context: Context,
    output: Annotated[Path, Option("--output", "-o", help="A new .csv file.")],
    results: Annotated[Path | None, Argument(help="A results file whose rates to start from.")] = None,
) -> None:
    """Write the sheet of treatments, for you to fill in your own rates."""
    from egarsa.pipeline.works_lists import rates_sheet

    rates_sheet(output, results)
    context.obj.done(f"Wrote {output}. Fill in its rates, and give it to `egarsa works --rates`.")


def compare(
    context: Context,
    old: Annotated[Path, Argument(help="The earlier results file.")],
    new: Annotated[Path, Argument(help="The later one, by the same model.")],
    output: Annotated[Path, Option("--output", "-o", help=".gpkg, or another format for a table.")],
    overwrite: options.Overwrite = False,
) -> None:
    """Map what is better or worse since an earlier audit, and what the works changed."""
    found = pipeline.compare(old, new, output, overwrite)
    context.obj.done(f"Wrote {output}. {found}", km=found.km, works=found.works and asdict(found.works))


def report_facts(context: Context, results: options.Results, copy: Annotated[Path, Option()]) -> None:
    """Give the plugin's report a copy of the audit at one moment, with its figures."""
    from egarsa.pipeline import reporting

    context.obj.done("", **reporting.report_facts(results, copy))
