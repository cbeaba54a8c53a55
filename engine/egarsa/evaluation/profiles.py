"""Writing what was measured into a model's profile, if it was measured on that very model."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from egarsa.audit.vocabulary import PerLevel
from egarsa.dataset.records import Record
from egarsa.errors import InputError
from egarsa.evaluation.predictions import Prediction
from egarsa.evaluation.scoring import Evaluation, Scorer
from egarsa.feedback import Feedback
from egarsa.model.files import weights_digest
from egarsa.model.profile import PROFILE_FILE, Profile, adapter_digest, find_profile, read_profile


def profile_behind(model: str, predictions: Iterable[Prediction], feedback: Feedback) -> Profile:
    """The model's profile. Predictions that record another model or other settings are refused."""
    profile = find_profile(model)
    if profile is None:
        raise InputError(f"{model} is not a built-in model, or a folder with a {PROFILE_FILE}.")
    local = profile.adapter and Path(profile.adapter).is_dir()
    weights = weights_digest(Path(profile.base), feedback) if Path(profile.base).is_dir() else ""
    own = profile.provenance("", weights, adapter_digest(Path(str(profile.adapter))) if local else None, "")
    shared = {"instruction", "single_hazard_instruction", "image_size", "adapter" if local else "model"}
    for said in predictions:
        if said.served_by:
            raise InputError(f"The server answered with {said.served_by}, so these predictions are not of {model}.")
        if not said.provenance:
            continue
        # A server's weights are known only by their name.
        known = shared | {"weights"} if weights and said.provenance.precision != "served" else shared
        if said.provenance.model_dump(include=known) != own.model_dump(include=known):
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


def store_quality(
    model: Path, scorer: Scorer, records: Sequence[Record], measured: Evaluation, split: str, feedback: Feedback
) -> None:
    """`measured` is the scorer's evaluation of these records.

    An audit uses the operating point only on request, so the figures without it are always recorded too.
    """
    head = profile_behind(str(model), scorer.predictions.values(), feedback).head
    if head and (learned := len({record.record_id for record in records} & set(head.learned_from))):
        raise InputError(
            f"The head of {model} was fitted to {learned:,} records with these ids, so they do not measure it. "
            "Use the test split."
        )
    plain = Scorer(scorer.name, scorer.predictions).evaluate(records) if scorer.offsets else measured
    hazards = f" and hazard micro-F1 {plain.hazards['micro_f1']}" if plain.hazards else ""
    precision = f", in {plain.provenance.precision}" if plain.provenance else ""
    agreements = [plain.risk.get("qwk")]
    quality = (
        f"It reached QWK {agreements[0] or 'n/a'}{hazards} on {plain.n} {split} records "
        f"({', '.join(plain.tiers)}){precision}."
    )
    if scorer.offsets:
        agreements.append(measured.risk.get("qwk"))
        quality += f" Only with the operating point δ = {scorer.offsets}, it reached QWK {agreements[1] or 'n/a'}."
    lows = [own.low for own in agreements if own and own.low is not None]
    store(str(model), None, quality=quality, at_chance=min(lows) <= 0 if lows else None)
