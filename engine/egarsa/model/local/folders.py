"""Writing a model as a folder of its own: a copy for a site with no network, or merged for a server."""

import shutil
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
    folder.mkdir(parents=True, exist_ok=True)
    hub.check_disk(folder, sum(path.stat().st_size for part in parts.values() for path in part), profile.name)
    for name, paths in parts.items():
        (folder / name).mkdir()
        for path in paths:
            shutil.copyfile(path, folder / name / path.name)
        files.write_checksums(folder / name, paths)
    # The original weights can run in either precision, and NF4 weights only in their own.
    runs_in = "nf4" if stored.precision == "nf4" else profile.precision
    profile.model_copy(update={"base": "./base", "adapter": adapter and "./adapter", "precision": runs_in}).save(folder)


def drop_originals() -> int:
    """Deletes the downloaded original of each base whose NF4 weights are kept. Returns the bytes freed."""
    origins = kept_folders().values()
    return hub.delete_snapshots({origin.base for origin in origins}, {origin.revision for origin in origins})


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
    attach_adapter(model, adapter).merge_and_unload(safe_merge=True).save_pretrained(folder)
    images = processor.image_processor
    if hasattr(images, "do_image_splitting"):
        # llama.cpp goes by this size, and would cut a larger image into tiles that the model was not trained on.
        images.size = dict(images.max_image_size)
    processor.save_pretrained(folder)
    images.save_pretrained(folder)
    merged = profile.model_copy(update={"base": ".", "adapter": None, "precision": "full"})
    if merged.quality != UNMEASURED:
        merged.quality += " That was before its adapter was merged, which rounds the weights."
    merged.save(folder)


def _require_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose a new folder.")
