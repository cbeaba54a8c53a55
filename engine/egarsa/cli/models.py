"""`egarsa doctor`, `download` and `merge`."""

import platform
import shutil
import subprocess  # nosec B404 - it asks the graphics driver
import time
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from egarsa.cli import options
from egarsa.errors import InputError, Stopped, requires_extra
from egarsa.io.last_error import anonymous, last_error
from egarsa.io.staging import write_text
from egarsa.model.options import ModelOptions
from egarsa.model.profile import GB

PACKAGES = ("egarsa", "geopandas", "torch", "transformers", "peft", "bitsandbytes")
REPORT_TITLE = "EG-ARSA doctor"


def doctor(
    context: Context,
    model: options.Model = ModelOptions.model,
    device: options.Device = ModelOptions.device,
    photo: Annotated[Path | None, Option(help="Also load the model, and audit this photo with it.")] = None,
    imagery: Annotated[
        list[str] | None, Option(help="Check this service with a free request. Default: each that has a key set.")
    ] = None,
    report: Annotated[Path | None, Option(help="Also write a text file for a bug report, with no key or path.")] = None,
) -> None:
    """Show what is installed, whether the keys work and a model fits this machine, and what to do next."""
    import psutil

    from egarsa.imagery.opening import check_services

    findings: list[str] = []

    def say(text: str) -> None:
        findings.append(text)
        context.obj.say(text)

    say(f"Python {platform.python_version()} on {platform.platform()}")
    for package in PACKAGES:
        try:
            say(f"{package} {version(package)}")
        except PackageNotFoundError:
            say(f"{package} is not installed")
    say(f"Graphics: {_graphics_cards()}")
    checks = check_services(imagery or [], context.obj)
    for finding, _ in checks:
        say(finding)
    ready = _try_model(context, model, device, photo) if photo else _fits(context, model, device, say)
    if report:
        lines = [*findings, f"{psutil.virtual_memory().total / GB:.1f} GB of RAM in all", "", "The last error:"]
        text = "\n".join(lines)
        write_text(report, f"{REPORT_TITLE}\n{anonymous(text)}\n{last_error()}\n", replaces=REPORT_TITLE)
    context.obj.done(
        "Plans, reviews, exports and reports need no model.", has_model=bool(find_spec("torch")), model_fits=ready
    )
    if not all(works for _, works in checks):
        raise Stopped("An imagery service refused the check, or did not answer.")


def _graphics_cards() -> str:
    if not (program := shutil.which("nvidia-smi")):
        return "there is no NVIDIA driver."
    query = [program, "--query-gpu=name,driver_version,compute_cap,memory.total,memory.free", "--format=csv"]
    return subprocess.run(query, capture_output=True, text=True, check=False).stdout.strip()  # nosec B603 - no shell


def _fits(context: Context, model: str, device: str, say: Callable[[str], None]) -> bool:
    try:
        with requires_extra("model"):
            from egarsa.model import files, hub
            from egarsa.model.local import hardware, loader

        machine = hardware.inspect_machine(device)
        gpu = f"; {machine.free_gpu / GB:.1f} of {machine.total_gpu / GB:.1f} GB free on {machine.device}"
        say(f"{machine.free_ram / GB:.1f} GB of RAM free{gpu if machine.on_gpu else ''}")
        profile = hub.resolve_profile(model)
        files.check_files(Path(profile.base), context.obj)
        loader.preflight(profile, machine, context.obj)
    except InputError as error:
        say(str(error))
        return False
    say(f"{profile.name} fits. To download it and see it work, add --photo with a photo of a road.")
    return True


def _try_model(context: Context, model: str, device: str, photo: Path) -> bool:
    from egarsa.io.images import UNREADABLE, open_upright
    from egarsa.model.factory import open_auditor

    try:
        image = open_upright(photo)
    except UNREADABLE as error:
        raise InputError(f"{photo} is not a readable image.") from error
    auditor = open_auditor(ModelOptions(model=model, device=device), context.obj)
    started = time.monotonic()
    (answer,) = auditor.audit([image])
    print(auditor.provenance.notice, answer.text.strip(), sep="\n")
    print(
        f"{answer.tokens} tokens in {time.monotonic() - started:.0f} s, in {auditor.provenance.precision}. "
        f"The grammar overruled the model on {answer.overruled}; a trained student needs next to none."
    )
    if answer.fault:
        raise Stopped(answer.fault)
    return True


def download(
    context: Context,
    output: Annotated[Path, Option("--output", "-o", help="A new folder.")],
    model: options.Model = ModelOptions.model,
    precision: options.ModelPrecision = None,
) -> None:
    """Copy a model into one folder, which --model takes at a site with no network."""
    with requires_extra("model"):
        from egarsa.model import hub
        from egarsa.model.local import folders

    folders.copy_model(hub.resolve_profile(model), output, precision, context.obj)
    context.obj.done(f"Wrote {output}. Copy the whole folder, and give it as --model.")


def merge(
    context: Context,
    output: Annotated[Path, Option("--output", "-o", help="A new folder.")],
    model: options.Model = ModelOptions.model,
) -> None:
    """Merge a model's adapter into its base, for a server that cannot load adapters."""
    with requires_extra("model"):
        from egarsa.model import hub
        from egarsa.model.local import folders

    folders.merge(hub.resolve_profile(model), output, context.obj)
    context.obj.done(f"Wrote {output}. Serve that folder, and give it as --profile.")
