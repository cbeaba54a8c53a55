"""`egarsa evaluate` and `egarsa operating-point`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from egarsa.cli import options
from egarsa.cli.output import print_tables
from egarsa.errors import InputError


def evaluate(
    context: Context,
    records: options.Records,
    predictions: Annotated[list[Path], Argument(help="One file for each model. The first is compared with the rest.")],
    split: options.Split = "test",
    as_json: options.Json = False,
    report: options.Report = None,
    operating_point: Annotated[
        str | None, Option(metavar="MODEL", help="Score the first file with this model's risk offsets.")
    ] = None,
    save_quality: Annotated[
        Path | None, Option(metavar="FOLDER", help="Record the first file's figures in this model's profile.")
    ] = None,
) -> None:
    """Score predictions against records, with 95% intervals."""
    from egarsa.dataset.records import read_records
    from egarsa.evaluation import profiles
    from egarsa.evaluation.predictions import read_predictions
    from egarsa.evaluation.report import details, summary
    from egarsa.evaluation.scoring import Scorer
    from egarsa.io.html_report import write_page

    labelled = read_records(records, split)
    distinct = len({path.stem for path in predictions}) == len(predictions)
    scorers = [Scorer(path.stem if distinct else str(path), read_predictions(path)) for path in predictions]
    first = scorers[0]
    if operating_point:
        first.offsets = profiles.profile_behind(operating_point, first.predictions.values(), context.obj).risk_offsets
        if not first.offsets:
            raise InputError(f"{operating_point} has no operating point. Fit one with `egarsa operating-point`.")
    models = [scorer.evaluate(labelled) for scorer in scorers]
    differences = [first.minus(other, labelled) for other in scorers[1:]]

    if save_quality:
        profiles.store_quality(save_quality, first, labelled, models[0], split, context.obj)
    tables = summary(models, differences)
    if report:
        write_page(report, f"Evaluation on the {split} split of {records.name}", [*tables, *details(models)])
    if as_json:
        compared = {
            "others": [m.model_dump() for m in models[1:]],
            "differences": [d.model_dump() for d in differences],
        }
        print(json.dumps(models[0].model_dump() | compared, indent=1))
    else:
        print_tables(tables)


def operating_point(
    context: Context,
    records: options.Records,
    predictions: Annotated[Path, Argument(help="The model's predictions for the val split.")],
    model: Annotated[str, Option(help="The model that made them.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A new model folder, in place of changing the model's own."),
    ] = None,
) -> None:
    """Fit the risk offsets δ on the val split, and store them in the model's profile."""
    from egarsa.dataset.records import read_records
    from egarsa.evaluation import profiles
    from egarsa.evaluation.operating_point import fit_offsets
    from egarsa.evaluation.predictions import read_predictions
    from egarsa.evaluation.scoring import Scorer

    validation, said = read_records(records, "val"), read_predictions(predictions)
    profiles.profile_behind(model, said.values(), context.obj)
    offsets = fit_offsets(validation, said)
    before, after = (Scorer(predictions.stem, said, o).scores(validation).risk["qwk"] for o in (None, offsets))
    folder = profiles.store(model, output, risk_offsets=offsets)
    context.obj.done(
        f"δ (Low, Medium, High) = {offsets}, stored in {folder}. On the records it was fitted to, QWK goes from "
        f"{before} to {after}. Choose it with --operating-point."
    )
