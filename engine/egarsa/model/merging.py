"""Folding an adapter into its base."""

import shutil
from pathlib import Path

import torch
from transformers import AutoConfig

from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.model import hub
from egarsa.model.hardware import inspect_machine
from egarsa.model.loading import attach_adapter, load_base
from egarsa.model.profile import GB, UNMEASURED, Profile


def merge(profile: Profile, folder: Path, feedback: Feedback) -> None:
    """Writes a model folder in the base's own number type. It is done on the CPU."""
    if not profile.adapter:
        raise InputError(f"{profile.name} has no adapter to merge.")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose a new folder.")
    adapter = hub.fetch(profile.adapter, profile.adapter_revision, feedback)
    base = hub.fetch(profile.base, profile.revision, feedback)
    machine = inspect_machine("cpu")
    needed = sum(file.stat().st_size for file in base.glob("*.safetensors"))
    folder.mkdir(parents=True, exist_ok=True)
    if needed > min(machine.free_ram, shutil.disk_usage(folder).free):
        raise InputError(f"Merging needs about {needed / GB:.1f} GB of free RAM, and as much on the disk.")
    dtype = AutoConfig.from_pretrained(base).dtype or torch.float32  # nosec B615 - a local folder
    model, processor = load_base(base, machine, None, dtype)
    attach_adapter(model, processor, adapter).merge_and_unload(safe_merge=True).save_pretrained(folder)
    processor.save_pretrained(folder)
    merged = profile.model_copy(update={"base": ".", "adapter": None, "precision": "full"})
    if merged.quality != UNMEASURED:
        merged.quality += " That was before its adapter was merged, which rounds the weights."
    merged.save(folder)
