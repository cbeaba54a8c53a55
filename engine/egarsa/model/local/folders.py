"""Writing a model as a folder of its own: a copy for a site with no network, or merged for a server."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from transformers import AutoConfig

from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.model import files, hub
from egarsa.model.local.adapter import attach_adapter
from egarsa.model.local.hardware import inspect_machine
from egarsa.model.local.loader import fetch_weights, load_base
from egarsa.model.local.quantised import kept_folders
from egarsa.model.profile import GB, UNMEASURED, Precision, Profile


def copy_model(profile: Profile, folder: Path, precision: Precision | None, feedback: Feedback) -> None:
    """Writes a model folder that needs no network, with weights in `precision` or else in the profile's."""
    _require_empty(folder)
    adapter = hub.fetch_adapter(profile, feedback)
    stored = profile.model_copy(update={"precision": precision or profile.precision})
    base = fetch_weights(stored, inspect_machine("cpu"), feedback)
    parts = {name: files.model_files(part) for name, part in (("base", base), ("adapter", adapter)) if part}
    # The original weights can run in either precision, and NF4 weights only in their own.
    runs_in = "nf4" if stored.precision == "nf4" else profile.precision
    copy = profile.model_copy(update={"base": "./base", "adapter": adapter and "./adapter", "precision": runs_in})
    if runs_in != profile.precision and copy.quality != UNMEASURED:
        copy.quality += " That was before it was quantised to NF4, which can change its answers."
        feedback.warning(f"{profile.name} was not measured in NF4. Evaluate this copy before you rely on it.")
    with _filling(folder):
        hub.check_disk(folder, sum(path.stat().st_size for part in parts.values() for path in part), profile.name)
        for name, paths in parts.items():
            (folder / name).mkdir()
            for done, path in enumerate(paths, 1):
                feedback.stop_if_cancelled()
                shutil.copyfile(path, folder / name / path.name)
                feedback.progress(f"Copying the {name}", done, len(paths))
            files.write_checksums(folder / name, paths, feedback)
        copy.save(folder)


def drop_originals(feedback: Feedback) -> int:
    """Deletes the downloaded original of each base whose NF4 weights are kept and sound. Returns the bytes freed."""
    kept = kept_folders()
    for folder in kept:
        files.check_files(folder, feedback)
    return hub.delete_snapshots({own.base for own in kept.values()}, {own.revision for own in kept.values()})


def merge(profile: Profile, folder: Path, feedback: Feedback) -> None:
    """Writes a model folder with the adapter folded into its base, in the base's own number type."""
    _require_empty(folder)
    adapter = hub.fetch_adapter(profile, feedback)
    if not adapter:
        raise InputError(f"{profile.name} has no adapter to merge.")
    machine = inspect_machine("cpu")
    base = fetch_weights(profile.model_copy(update={"precision": "full"}), machine, feedback)
    needed = sum(file.stat().st_size for file in base.glob("*.safetensors"))
    folder.mkdir(parents=True, exist_ok=True)
    if needed > min(machine.free_ram, shutil.disk_usage(folder).free):
        raise InputError(f"Merging needs about {needed / GB:.1f} GB of free RAM, and as much on the disk.")
    dtype = AutoConfig.from_pretrained(base).dtype or torch.float32  # nosec B615 - a local folder
    model, processor = load_base(base, dtype, feedback)
    model, images = attach_adapter(model, adapter).merge_and_unload(safe_merge=True), processor.image_processor
    if hasattr(images, "do_image_splitting"):
        # llama.cpp goes by this size, and would cut a larger image into tiles that the model was not trained on.
        images.size = dict(images.max_image_size)
    merged = profile.model_copy(update={"base": ".", "adapter": None, "precision": "full"})
    if merged.quality != UNMEASURED:
        merged.quality += " That was before its adapter was merged, which rounds the weights."
    with _filling(folder):
        for part in (model, processor, images):
            part.save_pretrained(folder)
        for weights in files.weight_files(folder):
            # Only their owner could read them, and a server often runs as another user.
            shutil.copymode(folder / "config.json", weights)
        files.write_checksums(folder, files.model_files(folder), feedback)
        merged.save(folder)


@contextmanager
def _filling(folder: Path) -> Iterator[None]:
    """A folder that is not finished is emptied again, so that the same command can be repeated."""
    _require_empty(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        for path in folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        raise


def _require_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose a new folder.")
