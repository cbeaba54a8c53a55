"""Quantising a base model to NF4 once, and keeping the result as a folder that transformers loads."""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from transformers import BitsAndBytesConfig
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, rename_source_key

from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.io.digest import digest
from egarsa.io.paths import cache_folder
from egarsa.io.staging import write_text
from egarsa.model import files, hub
from egarsa.model.files import INDEX_FILE, ORIGIN_FILE, Origin, read_origin
from egarsa.model.local.hardware import Machine
from egarsa.model.local.memory import NF4_BYTES, STORED_BYTES, language_linears
from egarsa.model.profile import Profile

# A shard is held in RAM until it is written.
SHARD_BYTES = 500e6


def kept_folders() -> dict[Path, Origin]:
    found = {folder: read_origin(folder) for folder in (cache_folder() / "nf4").glob("*/")}
    return {folder: origin for folder, origin in found.items() if origin}


def kept_folder(profile: Profile, feedback: Feedback) -> Path:
    """Where the NF4 weights of this profile's base are, or will be."""
    base = Path(profile.base)
    if not base.is_dir():
        return cache_folder() / "nf4" / digest(profile.base, profile.revision)
    return base if read_origin(base) else cache_folder() / "nf4" / files.content_digest(base, feedback)


def kept_bytes(skeleton: Any) -> int:
    quantised = sum(layer.weight.numel() for layer in language_linears(skeleton).values())
    return int(quantised * NF4_BYTES + STORED_BYTES * (skeleton.num_parameters() - quantised))


def keep_quantised(profile: Profile, skeleton: Any, machine: Machine, feedback: Feedback) -> Path:
    """Returns the folder of NF4 weights. Only the first call downloads and quantises the original."""
    folder = kept_folder(profile, feedback)
    if read_origin(folder):
        files.check_files(folder, feedback)
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    hub.check_disk(folder.parent, kept_bytes(skeleton), f"The quantised {profile.name}", "EGARSA_CACHE")
    source = hub.fetch_base(profile, feedback)
    origin = origin_of(profile, source, feedback)
    with FileLock(folder.with_suffix(".lock")):
        if not read_origin(folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            hub.check_disk(folder, kept_bytes(skeleton), f"The quantised {profile.name}", "EGARSA_CACHE")
            try:
                _write_weights(source, folder, skeleton, machine, feedback)
            except (SafetensorError, FileNotFoundError) as error:
                raise InputError(f"The model in {source} could not be quantised: {error}") from error
            _write_settings(source, folder, skeleton)
            files.write_checksums(folder, files.model_files(folder), feedback)
            # This comes last, so a folder that has it is whole.
            write_text(folder / ORIGIN_FILE, origin.model_dump_json(indent=1))
    return folder


def origin_of(profile: Profile, folder: Path, feedback: Feedback) -> Origin:
    if origin := read_origin(folder):
        return origin
    weights = files.content_digest(folder, feedback)
    return Origin(base=profile.base, revision=weights if Path(profile.base).is_dir() else folder.name, weights=weights)


def _write_weights(source: Path, folder: Path, skeleton: Any, machine: Machine, feedback: Feedback) -> None:
    """One tensor at a time, so that neither the RAM nor the GPU ever holds the whole model."""
    from bitsandbytes.functional import quantize_4bit

    quantisable, expected = {f"{name}.weight" for name in language_linears(skeleton)}, skeleton.state_dict()
    # Older checkpoints have other names for the same tensors.
    renamings = [rule for rule in get_model_conversion_mapping(skeleton) if isinstance(rule, WeightRenaming)]
    stored = [(path, key) for path in files.weight_files(source) for key in safe_open(path, "pt").keys()]  # noqa: SIM118
    shard: dict[str, torch.Tensor] = {}
    index: dict[str, str] = {}
    for done, (path, key) in enumerate(stored, 1):
        feedback.stop_if_cancelled()
        with safe_open(path, "pt") as file:
            tensor = file.get_tensor(key)
        name = rename_source_key(key, renamings, [], skeleton.base_model_prefix, expected)[0]
        if name in quantisable:
            packed, state = quantize_4bit(tensor.to(machine.device), quant_type="nf4", compress_statistics=True)
            shard[name] = packed.cpu()
            shard |= {f"{name}.{part}": value.cpu().clone() for part, value in state.as_dict(packed=True).items()}
        else:
            shard[name] = tensor
        if done == len(stored) or sum(value.nbytes for value in shard.values()) > SHARD_BYTES:
            file_name = f"model-{done:05d}.safetensors"
            save_file(shard, folder / file_name, {"format": "pt"})
            index |= dict.fromkeys(shard, file_name)
            shard = {}
        feedback.progress("Quantising the model, which is done once", done, len(stored))
    if absent := quantisable - index.keys():
        raise InputError(f"The model in {source} lacks weights, such as {min(absent)}.")
    (folder / INDEX_FILE).write_text(json.dumps({"metadata": {}, "weight_map": index}), "utf-8")


def _write_settings(source: Path, folder: Path, skeleton: Any) -> None:
    for path in files.model_files(source):
        if path.suffix != ".safetensors" and path.name != INDEX_FILE:
            shutil.copyfile(path, folder / path.name)
    # Skipped layers are named in full: a short name like "visual" would match nothing, without a word.
    linear = {name for name, layer in skeleton.named_modules() if isinstance(layer, torch.nn.Linear)}
    quantisation = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        llm_int8_skip_modules=sorted(linear - language_linears(skeleton).keys()),
    )
    config = json.loads((source / "config.json").read_bytes()) | {"quantization_config": quantisation.to_dict()}
    (folder / "config.json").write_text(json.dumps(config, indent=1), "utf-8")
