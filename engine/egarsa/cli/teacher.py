"""`egarsa teacher …`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

from egarsa.cli import options
from egarsa.cli.output import print_tables
from egarsa.errors import Stopped

app = typer.Typer(
    no_args_is_help=True, help="Measure a teacher model against experts, and have it label once it agrees."
)

Rules = Annotated[Path | None, Option(help="A text file that replaces the default rules.")]
Correction = Annotated[bool, Option(help="Lower Medium to Low where every hazard is Low.")]
Overhead = Annotated[str | None, Option(envvar="EGARSA_OVERHEAD_URL", help="A tile URL with {z}, {x} and {y}.")]
InFlight = Annotated[int | None, Option("--batch-size", min=1, help="The most requests at a time.")]
MaxTokens = Annotated[int, Option(min=1, help="The longest answer, with any thinking.")]


@app.command()
def rules() -> None:
    """Print the default rules, as a start for your own."""
    from egarsa.distill.teacher.asking import DEFAULT_RULES

    print(DEFAULT_RULES.read_text("utf-8"), end="")


@app.command()
def calibrate(
    context: Context,
    records: options.Records,
    server: options.RequiredServer,
    model: options.ServedModel,
    output: Annotated[
        Path, Option("--output", "-o", help="The gate to write. One that is there is compared, and replaced.")
    ],
    rules: Rules = None,
    correction: Correction = True,
    overhead: Overhead = None,
    in_flight: InFlight = None,
    max_tokens: MaxTokens = 4096,
    threshold: Annotated[float, Option(help="The least κ that passes.")] = 0.61,
    min_records: Annotated[int, Option(help="The fewest valid answers that pass.")] = 50,
    against: Annotated[Path | None, Option(help="Another gate to compare with.")] = None,
) -> None:
    """Measure the teacher on the expert records outside the test split."""
    from egarsa.distill.teacher import gate
    from egarsa.distill.teacher.asking import TeacherOptions

    earlier = gate.read_gate(against or output) if against or output.exists() else None
    teacher = TeacherOptions(server, model, rules, correction, overhead, in_flight, max_tokens)
    measured = gate.calibrate(records, output, teacher, context.obj, threshold, min_records)
    print_tables(gate.gate_tables(measured, earlier))
    if not measured.passed:
        raise Stopped(f"{measured.verdict} Revise the rules, or choose another teacher.")
    context.obj.done(measured.verdict)


@app.command()
def label(
    context: Context,
    subjects: Annotated[
        Path, Argument(metavar="INPUT", help="Records with record_id, image and location; or a plan or audit.")
    ],
    gate: Annotated[Path, Option(help="A gate that this teacher passed.")],
    server: options.RequiredServer,
    model: options.ServedModel,
    output: Annotated[Path, Option("--output", "-o", help="The records to write, or to continue.")],
    rules: Rules = None,
    correction: Correction = True,
    overhead: Overhead = None,
    in_flight: InFlight = None,
    max_tokens: MaxTokens = 4096,
) -> None:
    """Label images with a teacher that has passed the gate."""
    from egarsa.distill.teacher import labelling
    from egarsa.distill.teacher.asking import TeacherOptions

    teacher = TeacherOptions(server, model, rules, correction, overhead, in_flight, max_tokens)
    labelled = labelling.label(subjects, output, gate, teacher, context.obj)
    context.obj.done(f"{output} holds {labelled.records:,} model-labelled record(s).")
    for record_id, fault in labelled.failed.items():
        raise Stopped(f"{len(labelled.failed)} failed, and the same command retries them. {record_id}: {fault}")


@app.command()
def sample(
    context: Context,
    records: options.Records,
    output: options.NewFile,
    size: Annotated[int, Option(min=1, help="How many labels.")] = 384,
    seed: int = 0,
) -> None:
    """Draw a sheet of the teacher's labels, stratified by risk, for people to check."""
    from egarsa.distill.teacher.checking import draw_sample

    context.obj.done(
        f"Wrote {draw_sample(records, output, size, seed)} rows to {output}. Fill in risk and hazards_right."
    )


@app.command()
def verdicts(
    records: options.Records,
    sheet: Annotated[Path, Argument(help="The sheet from `sample`, filled in.")],
    output: Annotated[Path | None, Option("--output", "-o", help="A new records file, with the corrections.")] = None,
) -> None:
    """Read people's checks back."""
    from egarsa.distill.teacher.checking import read_verdicts

    print_tables([read_verdicts(records, sheet, output)])
