"""Thin commands over the Python API. Each imports what it needs when it runs, so that help is quick."""

import gc
import io
import sys
from typing import Annotated

import truststore
import typer

from egarsa import __version__
from egarsa.cli import audit, blind, dataset, evaluate, experts, models, planning, results, teacher, train
from egarsa.cli.output import JsonLines, Terminal

# Typer's own tracebacks would print local variables, and so keys.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    audit.plan,
    audit.audit,
    results.review,
    results.queue,
    results.photos,
    results.relink,
    results.rank,
    results.export,
    planning.summary,
    planning.context,
    planning.works,
    planning.rates,
    planning.compare,
    audit.cache,
    models.doctor,
    models.download,
    models.merge,
    train.train,
    train.predict,
    train.adapt,
    train.learn,
    evaluate.evaluate,
    evaluate.operating_point,
):
    app.command()(command)
app.command(hidden=True)(planning.report_facts)
for name, group in {"dataset": dataset, "experts": experts, "teacher": teacher, "blind": blind}.items():
    app.add_typer(group.app, name=name)


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def start(
    context: typer.Context,
    json_lines: Annotated[
        bool, typer.Option("--json-lines", help="Report as JSON lines, and cancel when stdin closes.")
    ] = False,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True)] = False,
) -> None:
    """Screen roads for safety hazards from street-level photos, and train the models that do it."""
    context.obj = context.with_resource(JsonLines() if json_lines else Terminal())


def main() -> None:
    # A large network is millions of objects that all stay, and the default would search them over and over.
    gc.set_threshold(200_000)
    # Redirected on Windows, they would have a code page that lacks κ, δ and Bangla.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # An agency's proxy signs with its own authority, which only the system's store of certificates knows.
    truststore.inject_into_ssl()
    app(prog_name="egarsa")
