"""From a profile to a model in memory: quantised where asked, with its adapter proved to work."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import PeftConfig, PeftModel, load_peft_weights, set_peft_model_state_dict
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor, BitsAndBytesConfig
from transformers import logging as transformers_logging

from egarsa.audit.answer import Provenance
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.io.digest import digest
from egarsa.model import hub
from egarsa.model.hardware import CHOICES, Machine, cap_allocator, inspect_machine
from egarsa.model.profile import Profile, Size, adapter_digest


@dataclass
class LoadedModel:
    model: Any
    processor: Any
    profile: Profile
    provenance: Provenance
    machine: Machine
    # The language model's name among the modules, such as "model.language_model".
    language: str
    # Changes with anything that shapes the vision tower's output.
    vision_key: str


def load_model(profile: Profile, device: str, feedback: Feedback) -> LoadedModel:
    """Checks that the model fits this machine, and only then downloads and loads it."""
    machine = inspect_machine(device)
    # Progress and faults are reported through `feedback` and our own errors.
    transformers_logging.disable_progress_bar()
    transformers_logging.set_verbosity_error()
    check_fits(profile, machine)
    base, adapter = hub.fetch_model(profile, feedback)

    feedback.info(f"Loading {profile.name} on {machine.device}.")
    cap_allocator(machine)
    outline = skeleton(profile, base)
    language = language_name(outline)
    model, processor = load_base(
        base, machine, nf4(outline, machine) if profile.precision == "nf4" else None, machine.dtype
    )
    weights = hub.content_digest(base)
    revision = weights if Path(profile.base).is_dir() else base.name
    dtype = str(machine.dtype).removeprefix("torch.")
    adapter_key = adapter_digest(adapter) if adapter else None
    vision_adapted = False
    if adapter:
        model = attach_adapter(model, processor, adapter)
        vision_adapted = any("lora_" in name and language not in name for name, _ in model.named_parameters())
        # Merging is faster, but rounds the adapter away in anything narrower than fp32.
        if profile.precision == "full" and machine.dtype == torch.float32:
            model = model.merge_and_unload()
    precision = f"nf4+{dtype}" if profile.precision == "nf4" else dtype
    return LoadedModel(
        model.eval(),
        processor,
        profile,
        profile.provenance(revision, weights, adapter_key, precision),
        machine,
        language,
        vision_key=digest(revision, dtype, adapter_key if vision_adapted else None),
    )


def check_fits(profile: Profile, machine: Machine) -> None:
    size = profile.size or measure(skeleton(profile, hub.fetch_settings(profile.base, profile.revision)))
    machine.check_fits(profile.name, size, profile.precision)


def skeleton(profile: Profile, folder: Path) -> Any:
    """The base's layers with no weights, built from the small configuration file in `folder`."""
    if not (folder / "config.json").exists():
        raise InputError(f"{profile.base} has no config.json, so it is not a transformers model.")
    try:
        with torch.device("meta"):
            return AutoModelForImageTextToText.from_config(AutoConfig.from_pretrained(folder))  # nosec B615
    except (ValueError, OSError) as error:
        raise InputError(f"{profile.base} is not an image-text model that transformers knows.") from error


def language_name(model: Any) -> str:
    decoder = model.get_decoder()
    return next(name for name, module in model.named_modules() if module is decoder)


def measure(model: Any) -> Size:
    linear = [layer for layer in model.get_decoder().modules() if isinstance(layer, torch.nn.Linear)]
    return Size(weights=model.num_parameters(), quantisable=sum(layer.weight.numel() for layer in linear))


def nf4(outline: Any, machine: Machine) -> Any:
    # Skipped layers are named in full: a short name like "visual" matches nothing, without a word.
    language = set(outline.get_decoder().modules())
    others = [
        name
        for name, module in outline.named_modules()
        if isinstance(module, torch.nn.Linear) and module not in language
    ]
    return BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=machine.dtype,
        llm_int8_skip_modules=others,
    )


def load_base(folder: Path, machine: Machine, quantisation: Any, dtype: torch.dtype) -> tuple[Any, Any]:
    try:
        processor = AutoProcessor.from_pretrained(folder)  # nosec B615 - a local folder
        model, report = AutoModelForImageTextToText.from_pretrained(  # nosec B615 - a local folder
            folder,
            dtype=dtype,
            device_map={"": machine.device},
            quantization_config=quantisation,
            output_loading_info=True,
        )
    except torch.OutOfMemoryError as error:
        raise InputError(f"The model's weights do not fit in {machine.device}. {CHOICES}") from error
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"The model in {folder} is incomplete or damaged: {error}") from error
    if report["missing_keys"]:
        # transformers would fill them at random, and carry on.
        raise InputError(f"The model in {folder} lacks weights, such as {min(report['missing_keys'])}.")
    # SmolVLM and its kin enlarge every image and cut it into 17 tiles, whatever size it was capped at.
    if hasattr(processor.image_processor, "do_image_splitting"):
        processor.image_processor.do_image_splitting = False
    return model, processor


def attach_adapter(base: Any, processor: Any, folder: Path, trainable: bool = False) -> Any:
    """PEFT only warns when an adapter's keys match nothing, and the base model then answers in its name."""
    misfit = f"The adapter in {folder} does not fit its base model"
    try:
        config = PeftConfig.from_pretrained(str(folder))
        config.inference_mode = not trainable
        with warnings.catch_warnings(action="ignore"):
            model = PeftModel(base, config).eval()
        result = set_peft_model_state_dict(model, load_peft_weights(str(folder), device="cpu"))
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{misfit}: {error!s:.300}") from error
    if result.unexpected_keys:
        raise InputError(f"{misfit}: {result.unexpected_keys[0]} matches no layer.")
    if unfilled := [key for key in result.missing_keys if "lora_" in key]:
        raise InputError(f"{misfit}: it has no weights for {unfilled[0]}.")

    probe = processor.tokenizer("Audit this road.", return_tensors="pt").input_ids.to(base.device)
    with torch.no_grad():
        adapted = model(input_ids=probe).logits
        with model.disable_adapter():
            plain = model(input_ids=probe).logits
    if torch.equal(adapted, plain):
        raise InputError(f"The adapter in {folder} changes nothing: the base model would answer in its place.")
    return model
