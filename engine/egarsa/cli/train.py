"""`egarsa train`, `predict`, `adapt` and `learn`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from egarsa import pipeline
from egarsa.cli import options
from egarsa.errors import Stopped, requires_extra
from egarsa.model.options import ModelOptions


def train(
    context: Context,
    recipe: Annotated[Path, Argument(help="A TOML recipe.")],
    records: Annotated[Path | None, Option(help="Replaces the recipe's records.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Replaces the recipe's output folder.")] = None,
    device: Annotated[str | None, Option(help="Replaces the recipe's device.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the folder's model, or another run.")] = False,
) -> None:
    """Train a student into a model folder. The same command continues an unfinished run."""
    from egarsa.distill.recipe import read_recipe

    run = read_recipe(recipe)
    run.records, run.output, run.device = records or run.records, output or run.output, device or run.device
    with requires_extra("train"):
        from egarsa.distill import train as training

    profile = training.train(run, context.obj, overwrite)
    context.obj.done(f"Wrote {run.output}. {profile.scope} {profile.quality}")
    if profile.at_chance:
        raise Stopped("The student is no better than chance on the validation records, so audits will refuse it.")


@options.expanded(without=("operating_point", "allow_chance_level"))
def predict(
    context: Context,
    records: options.Records,
    output: Annotated[Path, Option("--output", "-o", help="The predictions to write, or to continue.")],
    settings: ModelOptions,
    split: options.Split = "test",
    overwrite: Annotated[bool, Option("--overwrite", help="Start the predictions afresh.")] = False,
) -> None:
    """Run a model over records, for `egarsa evaluate`."""
    from egarsa.distill.predict import predict_file

    # Predictions are how a model is measured, whatever was measured before.
    settings = replace(settings, allow_chance_level=True)
    predictions = predict_file(records, output, split, settings, context.obj, overwrite)
    invalid = sum(prediction.overall_risk_level is None for prediction in predictions)
    context.obj.done(f"Wrote {len(predictions)} predictions to {output}; {invalid} give no risk.")
    if silent := [prediction for prediction in predictions if not prediction.text]:
        raise Stopped(f"{len(silent)} request(s) failed. The same command retries them. {silent[0].fault}")


@options.expanded(without=("operating_point", "allow_chance_level"))
def adapt(
    context: Context,
    records: options.Records,
    output: Annotated[Path, Option("--output", "-o", help="A new model folder.")],
    settings: ModelOptions,
) -> None:
    """Fit a model's risk to a few hundred rated photos. It writes nothing unless that is clearly better."""
    from egarsa.distill.adapt import adapt as fit

    quality = fit(records, output, replace(settings, allow_chance_level=True), context.obj)
    context.obj.done(f"Wrote {output}. {quality}")


def learn(
    context: Context,
    results: options.Results,
    apply: Annotated[bool, Option("--apply", help="Rate the audit again, if the head is clearly better.")] = False,
    undo: Annotated[bool, Option("--undo", help="Go back to the model's own ratings.")] = False,
    model: Annotated[str | None, Option(help="The audit's own model, to learn from the photos too.")] = None,
    device: options.Device = ModelOptions.device,
) -> None:
    """Learn from an audit's own reviews, and show the agreement before and after."""
    if undo:
        pipeline.unlearn(results, context.obj)
        return context.obj.done("The audit has the model's own ratings again.")
    fitted = pipeline.learn(results, apply, ModelOptions(model, device) if model else None, context.obj)
    if not fitted.is_better:
        raise Stopped(f"{fitted} That is not clearly better, so nothing was changed.")
    context.obj.done(
        f"{fitted} {'The audit is rated again.' if apply else 'To rate the audit again, give --apply.'}",
        figures=str(fitted),
    )
