"""From a profile to a model in memory. All that can fail is checked before the base is downloaded."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import get_peft_model_state_dict
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor
from transformers import logging as transformers_logging

from egarsa.audit.answer import Provenance
from egarsa.errors import InputError
from egarsa.feedback import Feedback
from egarsa.io.digest import digest
from egarsa.model import hub
from egarsa.model.files import read_origin
from egarsa.model.local.adapter import attach_adapter, fit_adapter, for_inference
from egarsa.model.local.cpu_layers import speed_up
from egarsa.model.local.gpu_layers import fuse_norms, offload_embedding, offload_tower
from egarsa.model.local.hardware import Machine, cap_allocator, is_out_of_memory, shortage
from egarsa.model.local.kernel_checks import check_gpu_attention, check_product
from egarsa.model.local.memory import MemoryNeeds, check_fits, mapped_weights, memory_needs
from egarsa.model.local.model_runner import is_supported
from egarsa.model.local.quantised import keep_quantised, kept_folder, origin_of
from egarsa.model.profile import Profile, adapter_digest


@dataclass
class LoadedModel:
    model: Any
    processor: Any
    profile: Profile
    provenance: Provenance
    machine: Machine
    memory: MemoryNeeds
    # The language model's name among the modules, such as "model.language_model".
    language: str
    # This changes with anything that shapes the vision tower's output.
    vision_key: str


def load_model(profile: Profile, machine: Machine, feedback: Feedback, training: bool = False) -> LoadedModel:
    memory, adapter = preflight(profile, machine, feedback, training)
    quantised = profile.precision == "nf4"
    cap_allocator(machine)
    with _reporting_memory():
        base = fetch_weights(profile, machine, feedback)
        feedback.info(f"Loading {profile.name} on {machine.device}.")
        model, processor = load_base(base, machine.dtype, feedback)
        if quantised:
            _set_number_type(model, machine.dtype, mapped_weights(model) if memory.maps_weights else set())
        decoder = model.get_decoder()
        language = next(name for name, module in model.named_modules() if module is decoder)
        if memory.offloads_embedding:
            offload_embedding(model)
        # The language model goes first, so that its adapter is merged on the device.
        decoder.to(machine.device)
        vision_adapted = False
        if adapter:
            model = attach_adapter(model, adapter)
            changed = get_peft_model_state_dict(model, save_embedding_layers=False)
            vision_adapted = any(language not in name for name in changed)
            model = for_inference(model, machine.dtype, quantised)
        if memory.offloads_tower:
            offload_tower(model)
        model.to(machine.device)
    if machine.on_gpu:
        # The Trainer and PEFT read the device from here.
        model.hf_device_map = {"": machine.device}
        if not training:
            fuse_norms(model)
    elif not training:
        speed_up(model, machine.dtype)
    origin, dtype = origin_of(profile, base, feedback), str(machine.dtype).removeprefix("torch.")
    adapter_key = adapter_digest(adapter) if adapter else None
    provenance = profile.provenance(
        origin.revision, origin.weights, adapter_key, f"nf4+{dtype}" if quantised else dtype
    )
    vision_key = digest(origin.revision, dtype, adapter_key if vision_adapted else None)
    return LoadedModel(model.eval(), processor, profile, provenance, machine, memory, language, vision_key)


def preflight(
    profile: Profile, machine: Machine, feedback: Feedback, training: bool = False
) -> tuple[MemoryNeeds, Path | None]:
    """Checks the device, the memory and the adapter. Returns the memory needs and the adapter's folder."""
    check_product(machine, profile.precision == "nf4")
    outline = skeleton(profile, feedback)
    if machine.on_gpu and is_supported(outline):
        check_gpu_attention(machine, outline.config.get_text_config())
    adapter = hub.fetch_adapter(profile, feedback)
    memory = memory_needs(fit_adapter(outline, adapter) if adapter else outline, profile, machine, training)
    check_fits(memory, profile, machine)
    return memory, adapter


def fetch_weights(profile: Profile, machine: Machine, feedback: Feedback) -> Path:
    """Returns a folder with the base's weights in the profile's precision."""
    if profile.precision == "nf4":
        return keep_quantised(profile, skeleton(profile, feedback), machine, feedback)
    if read_origin(Path(profile.base)):
        raise InputError(
            f"{profile.base} holds only NF4 weights. Get the original with `egarsa download --precision full`."
        )
    return hub.fetch_base(profile, feedback)


def skeleton(profile: Profile, feedback: Feedback) -> Any:
    """The base's layers with no weights, built from its small configuration file."""
    # Progress and faults are reported through `feedback` and our own errors.
    transformers_logging.disable_progress_bar()
    transformers_logging.set_verbosity_error()
    kept = kept_folder(profile, feedback) if profile.precision == "nf4" else None
    folder = kept if kept and read_origin(kept) else hub.fetch_base_settings(profile)
    if not (folder / "config.json").exists():
        raise InputError(f"{profile.base} has no config.json, so it is not a transformers model.")
    try:
        with torch.device("meta"):
            return AutoModelForImageTextToText.from_config(AutoConfig.from_pretrained(folder))  # nosec B615
    except (ValueError, OSError) as error:
        raise InputError(f"{profile.base} is not an image-text model that transformers knows.") from error


def load_base(folder: Path, dtype: torch.dtype, feedback: Feedback) -> tuple[Any, Any]:
    """Returns the model, on the CPU, and its processor."""
    try:
        processor = AutoProcessor.from_pretrained(folder)  # nosec B615 - a local folder
        with _reporting_progress(feedback):
            # Left to itself, transformers would fetch native code for some layers from the hub, and run it.
            model, report = AutoModelForImageTextToText.from_pretrained(  # nosec B615 - a local folder
                folder, dtype=dtype, device_map={"": "cpu"}, output_loading_info=True, use_kernels=False
            )
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"The model in {folder} is incomplete or damaged: {error}") from error
    if report["missing_keys"]:
        # transformers would fill them at random, and carry on.
        raise InputError(f"The model in {folder} lacks weights, such as {min(report['missing_keys'])}.")
    images = processor.image_processor
    # SmolVLM and its kin enlarge every image and cut it into 17 tiles, whatever size it was capped at.
    if hasattr(images, "do_image_splitting"):
        images.do_image_splitting = False
    return model, processor


def _set_number_type(model: Any, dtype: torch.dtype, skipped: set[torch.Tensor]) -> None:
    """One folder of NF4 weights serves every number type, and transformers leaves it in the type that it has."""
    for parameter in model.parameters():
        if parameter.is_floating_point() and parameter not in skipped:
            parameter.data = parameter.data.to(dtype)
    for layer in model.modules():
        if hasattr(layer, "compute_dtype"):
            layer.compute_dtype = layer.weight.quant_state.dtype = dtype
            # In eval mode, it would change for good to a kernel for bf16, through which no gradient passes.
            layer.support_avx512bf16_for_cpu = False


@contextmanager
def _reporting_progress(feedback: Feedback) -> Iterator[None]:
    """Takes the place of transformers' progress bar, which is also the only place where loading can be cancelled."""

    def follow(items: Iterable[Any]) -> Iterator[Any]:
        items = list(items)
        for done, item in enumerate(items, 1):
            feedback.stop_if_cancelled()
            yield item
            feedback.progress("Loading the model", done, len(items))

    def hook(factory: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return follow(arguments[0]) if options.get("desc") == "Loading weights" else factory(*arguments, **options)

    previous = transformers_logging.set_tqdm_hook(hook)
    try:
        yield
    finally:
        transformers_logging.set_tqdm_hook(previous)


@contextmanager
def _reporting_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(f"The model's weights do not fit in {shortage(error)}") from error
