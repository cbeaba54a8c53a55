"""Writing what was measured into a model's profile, if it was measured on that very model."""

from collections.abc import Iterable
from pathlib import Path

from egarsa.audit.vocabulary import PerLevel
from egarsa.errors import InputError
from egarsa.evaluation.predictions import Prediction
from egarsa.evaluation.scoring import Evaluation
from egarsa.model.profile import PROFILE_FILE, Profile, adapter_digest, find_profile, read_profile


def profile_behind(model: str, predictions: Iterable[Prediction]) -> Profile:
    """The model's profile. Predictions that record another model or other settings are refused."""
    profile = find_profile(model)
    if profile is None:
        raise InputError(f"{model} is not a built-in model, or a folder with a {PROFILE_FILE}.")
    local = profile.adapter and Path(profile.adapter).is_dir()
    own = profile.provenance("", "", adapter_digest(Path(str(profile.adapter))) if local else None, "")
    shared = {"instruction", "single_hazard_instruction", "image_size", "adapter" if local else "model"}
    for said in predictions:
        if said.provenance and said.provenance.model_dump(include=shared) != own.model_dump(include=shared):
            raise InputError(
                f"These predictions come from other weights, another instruction or another image size than "
                f"{model} has. Run `egarsa predict` with that model as it is."
            )
    return profile


def store(model: str, folder: Path | None, **changes: PerLevel | str | bool | None) -> Path:
    """Changes a model folder's profile, or saves the changed profile as the new model `folder`."""
    own_file = Path(model, PROFILE_FILE)
    if folder is None and not own_file.exists():
        raise InputError(f"{model} is not a folder, so it cannot be changed. Give a new folder as --output.")
    if folder and (folder / PROFILE_FILE).exists():
        raise InputError(f"{folder} is a model already. Choose a new folder.")
    profile = find_profile(model) if folder else read_profile(own_file)
    assert profile  # nosec B101 - for the type checker
    folder = folder or own_file.parent
    folder.mkdir(parents=True, exist_ok=True)
    profile.model_copy(update=changes).save(folder)
    return folder


def quality_statement(evaluation: Evaluation, split: str) -> str:
    hazards = f" and hazard micro-F1 {evaluation.hazards['micro_f1']}" if evaluation.hazards else ""
    precision = f", in {evaluation.provenance.precision}" if evaluation.provenance else ""
    return (
        f"It reached QWK {evaluation.risk.get('qwk', 'n/a')}{hazards} on {evaluation.n} {split} records "
        f"({', '.join(evaluation.tiers)}){precision}{', with its operating point' if evaluation.offsets else ''}."
    )
