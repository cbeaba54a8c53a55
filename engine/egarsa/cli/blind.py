"""`egarsa blind …`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

from egarsa.cli import options
from egarsa.cli.output import print_tables

app = typer.Typer(
    no_args_is_help=True, help="Have an expert score several models' audits without knowing whose they are."
)


@app.command()
def page(
    context: Context,
    records: options.Records,
    predictions: Annotated[list[Path], Argument(help="One file for each model.")],
    output: options.NewFile,
    key: Annotated[Path, Option(help="A new file for which model wrote what. Keep it from the reviewer.")],
    split: options.Split = "test",
    items: Annotated[int, Option(min=1, help="How many photos.")] = 80,
    seed: int = 0,
) -> None:
    """Build one HTML page, which needs no network, for the reviewer."""
    from egarsa.evaluation.blind.page import build_page

    made = build_page(records, predictions, output, key, split, items, seed, context.obj)
    context.obj.done(f"Wrote {len(made.audits)} audits to {output}. Send that file alone, and keep {key}.")


@app.command()
def score(
    scores: Annotated[Path, Argument(help="The file that the reviewer saved from the page.")],
    key: Annotated[Path, Option(help="The page's key.")],
) -> None:
    """Show each model's scores, with intervals."""
    from egarsa.evaluation.blind.scores import score_tables

    print_tables(score_tables(scores, key))
