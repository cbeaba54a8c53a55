"""Choosing a model: the options that every command shares, and the auditor that they give."""

from dataclasses import dataclass
from pathlib import Path

from egarsa.audit.schema import Form
from egarsa.errors import InputError, requires_extra
from egarsa.feedback import Feedback
from egarsa.model.jobs import Auditor
from egarsa.model.profile import DEFAULT_MODEL, UNMEASURED, Precision, Profile, find_profile
from egarsa.model.served import ServedAuditor


@dataclass(frozen=True)
class ModelOptions:
    # A built-in name, a folder or a hub id; with `server`, the model's name there.
    model: str = DEFAULT_MODEL
    device: str = "cuda"
    server: str | None = None
    profile: str | None = None
    # These replace the profile's own values.
    prompt: Path | None = None
    single_hazard_prompt: Path | None = None
    precision: Precision | None = None
    image_size: int | None = None
    # Apply the profile's fitted risk offsets δ.
    operating_point: bool = False
    # The most frames in hand at a time. By default, what the memory or the server takes.
    batch_size: int | None = None
    constrained: bool = True
    vision_cache: Path | None = None


def open_auditor(options: ModelOptions, feedback: Feedback) -> Auditor:
    if options.batch_size is not None and options.batch_size < 1:
        raise InputError("The batch size must be at least 1.")
    if options.server:
        profile = _customised(_served_profile(options), options)
        return ServedAuditor(options.server, options.model, profile, options.batch_size, options.constrained, feedback)
    if options.profile:
        raise InputError("--profile describes a served model. For a local one, give its folder as --model.")
    # Imported here, so that an engine without torch can still use a server.
    with requires_extra("model"):
        from egarsa.model import hardware

        # Before the slow imports and the network.
        hardware.inspect_machine(options.device)
        from egarsa.model import hub, loading, local

    profile = _customised(hub.resolve_profile(options.model), options)
    loaded = loading.load_model(profile, options.device, feedback)
    return local.LocalAuditor(loaded, feedback, options.batch_size, options.constrained, options.vision_cache)


def _served_profile(options: ModelOptions) -> Profile:
    profile = find_profile(options.profile or options.model)
    if profile is None and options.profile:
        raise InputError(f"{options.profile} is not a built-in profile, a model folder or a profile file.")
    return profile or Profile(name=options.model, base=options.model)


def _customised(profile: Profile, options: ModelOptions) -> Profile:
    if options.operating_point and not profile.risk_offsets:
        raise InputError(f"{profile.name} has no operating point. Fit one with `egarsa operating-point`.")
    if options.image_size is not None and not 64 <= options.image_size <= 4096:
        raise InputError("The image size must be between 64 and 4096 pixels.")
    prompts = {Form.FULL: options.prompt, Form.SINGLE_HAZARD: options.single_hazard_prompt}
    custom = profile.model_copy(
        update={
            "instructions": profile.instructions | {f: read_prompt(p) for f, p in prompts.items() if p},
            "precision": options.precision or profile.precision,
            "image_size": options.image_size or profile.image_size,
        }
    )
    if custom != profile and profile.quality != UNMEASURED:
        custom.quality += " This run's instruction, image size or precision is not the profile's own."
    if not options.operating_point:
        custom.risk_offsets = None
    return custom


def read_prompt(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"The file {path} cannot be read as UTF-8 text.") from error
    if not text:
        raise InputError(f"The file {path} is empty.")
    return text
