"""Opening the auditor that the options ask for."""

from pathlib import Path

from egarsa.audit.schema import Form
from egarsa.errors import InputError, requires_extra
from egarsa.feedback import Feedback
from egarsa.model.adapted import AdaptedAuditor
from egarsa.model.auditor import Auditor
from egarsa.model.options import ModelOptions
from egarsa.model.profile import UNMEASURED, Profile, find_profile
from egarsa.model.served.auditor import ServedAuditor


def open_auditor(options: ModelOptions, feedback: Feedback) -> Auditor:
    auditor, profile = open_model(options, feedback)
    if profile.head and profile.head.needs_features and options.server:
        raise InputError(f"{profile.name} needs image features, which a server does not give. Run it on this machine.")
    return AdaptedAuditor(auditor, profile.head) if profile.head else auditor


def open_model(options: ModelOptions, feedback: Feedback) -> tuple[Auditor, Profile]:
    """Returns the model without its head, and its profile as the options have changed it."""
    if options.server:
        profile = _customised(_served_profile(options), options, feedback)
        served = ServedAuditor(
            options.server, options.model, profile, options.batch_size, options.constrained, feedback
        )
        return served, profile

    # These are imported here, so that an engine without torch can still use a server.
    with requires_extra("model"):
        from egarsa.model.local.hardware import inspect_machine

        # A missing GPU is reported before the slow imports and the network.
        machine = inspect_machine(options.device, options.dtype)
        from egarsa.model import hub
        from egarsa.model.local.auditor import LocalAuditor
        from egarsa.model.local.loader import load_model

    loaded = load_model(_customised(hub.resolve_profile(options.model), options, feedback), machine, feedback)
    return LocalAuditor(loaded, feedback, options.batch_size, options.constrained, options.vision_cache), loaded.profile


def _served_profile(options: ModelOptions) -> Profile:
    profile = find_profile(options.profile or options.model)
    if profile is None and options.profile:
        raise InputError(f"{options.profile} is not a built-in profile, a model folder or a profile file.")
    return profile or Profile(name=options.model, base=options.model)


def _customised(profile: Profile, options: ModelOptions, feedback: Feedback) -> Profile:
    if profile.is_at_chance and not options.allow_chance_level:
        raise InputError(
            f"{profile.name} was measured to be no better than chance, so its map would mean nothing. "
            f"{profile.quality} Choose another model, or give --allow-chance-level."
        )
    if options.operating_point and not profile.risk_offsets:
        raise InputError(f"{profile.name} has no operating point. Fit one with `egarsa operating-point`.")
    prompts = {Form.FULL: options.prompt, Form.SINGLE_HAZARD: options.single_hazard_prompt}
    custom = profile.model_copy(
        update={
            "instructions": profile.instructions | {f: read_prompt(p) for f, p in prompts.items() if p},
            "precision": options.precision or profile.precision,
            "image_size": options.image_size or profile.image_size,
        }
    )
    if custom != profile and profile.quality != UNMEASURED:
        caveat = "This run's instruction, image size or precision is not the profile's own."
        custom.quality += f" {caveat}"
        feedback.warning(f"{caveat} The measured quality may not apply.")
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
