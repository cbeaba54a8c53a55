"""How much memory a model needs, worked out from the shapes of its tensors before any weight is downloaded."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch

from egarsa.audit.schema import MAX_NEW_TOKENS, Form
from egarsa.errors import InputError
from egarsa.model.local.cuda_graphs import SIZES
from egarsa.model.local.hardware import ALTERNATIVES, Machine
from egarsa.model.local.kv_cache import slot_shape
from egarsa.model.local.model_runner import is_supported
from egarsa.model.profile import GB, Profile

# A weight in NF4 takes four bits, and its share of the doubly quantised scales.
NF4_BYTES = 0.5 + 1 / 64 + 4 / (64 * 256)
# The copy for a CPU's fused kernel has its scales in bf16.
FUSED_BYTES = 0.5 + 2 / 64
# A published model has 16-bit weights.
STORED_BYTES = 2
# Python, torch and the tensors in transit need this much RAM when the weights go to a GPU.
HOST_BYTES = 4 * GB
# A token of an image covers at least 32 × 32 pixels, and a token of English at least 4 characters on average.
PIXELS_A_TOKEN, CHARACTERS_A_TOKEN = 1024, 4
# At its peak, a prompt's pass holds at most so many tensors as wide as the feed-forward layer, and as the hidden state.
WIDE_TENSORS, HIDDEN_TENSORS = 3, 10
# The image comes as two frames of three colours in fp32.
BYTES_A_PIXEL = 2 * 3 * 4
# torch's GPU allocator cannot use every gap between tensors, so it needs so many times the bytes that passes ask for.
FRAGMENTATION = 1.5
# cuBLAS has a workspace for the prompts' stream, and one for the graphs'.
CUBLAS_BYTES = 2 * 32 * 2**20
# Few answers are longer than this.
USUAL_ANSWER_TOKENS = 512
# A pass reads one prompt for every so many sequences that there is room for. On a CPU, more than two gain nothing.
SEQUENCES_PER_PROMPT, MOST_PROMPTS_ON_CPU, MOST_PROMPTS_ON_GPU = 10, 2, 4


@dataclass(frozen=True)
class MemoryNeeds:
    """All sizes are bytes on the device."""

    weights: float
    # The peak of the passes, with the longest prompts, besides the weights and the KV cache.
    working: float
    kv_per_token: int
    # The longest prompt and the longest answer together.
    longest_sequence: int
    # Whether the input embedding and the vision tower stay in RAM, and so are not among `weights`.
    offloads_embedding: bool
    offloads_tower: bool = False
    # Whether the `mapped_weights` stay in their file, in the number type that it has.
    maps_weights: bool = False
    # So many prompts can share a pass within `working`.
    prompts_a_pass: int = 1

    @property
    def least(self) -> float:
        """What one frame at a time needs."""
        return self.weights + self.working + self.kv_per_token * self.longest_sequence

    def kv_tokens(self, machine: Machine) -> int:
        """How many tokens the KV caches of all running sequences may hold together."""
        return int((machine.usable_bytes - self.weights - self.working) / self.kv_per_token)

    def answer_slots(self, machine: Machine, cache_size: int) -> int:
        """How many tokens of answer a new sequence gets slots for.

        With slots for a usual answer, a card holds more sequences. But all of them may outgrow their slots together,
        and the RAM must then hold the whole cache.
        """
        spare_ram = machine.free_ram - HOST_BYTES if machine.on_gpu else 0
        return USUAL_ANSWER_TOKENS if cache_size * self.kv_per_token <= spare_ram else MAX_NEW_TOKENS


def language_linears(model: Any) -> dict[str, torch.nn.Linear]:
    """The language model's linear layers by name. They are the ones that NF4 shrinks."""
    own = set(model.get_decoder().modules())
    return {name: layer for name, layer in model.named_modules() if layer in own and isinstance(layer, torch.nn.Linear)}


def tower_linears(model: Any) -> list[torch.nn.Linear]:
    """The linear layers through which only images pass, without their adapters."""
    language = {*model.get_decoder().modules(), *model.get_output_embeddings().modules()}
    plain = (layer for name, layer in model.named_modules() if type(layer) is torch.nn.Linear and "lora_" not in name)
    return [layer for layer in plain if layer not in language]


def mapped_weights(model: Any) -> set[torch.Tensor]:
    """The large weights that NF4 does not shrink. In fp32, the default model's would take 7.3 GB."""
    layers = (model.get_input_embeddings(), model.get_output_embeddings(), *tower_linears(model))
    return {layer.weight for layer in layers}


def has_own_embedding(model: Any) -> bool:
    """Whether the input embedding is apart from the output layer. It is then only looked up, and can stay in RAM."""
    return model.get_input_embeddings().weight is not model.get_output_embeddings().weight


def memory_needs(skeleton: Any, profile: Profile, machine: Machine, training: bool = False) -> MemoryNeeds:
    """The `skeleton` has the model's layers, its adapter's included, and no weights."""
    size, text = machine.dtype.itemsize, skeleton.config.get_text_config()
    linear = [layer.weight.numel() for name, layer in language_linears(skeleton).items() if "lora_" not in name]
    others = (sum(weight.numel() for weight in skeleton.parameters()) - sum(linear)) * size
    offloads_embedding = machine.on_gpu and not training and has_own_embedding(skeleton)
    maps_weights = not (machine.on_gpu or training) and profile.precision == "nf4" and is_supported(skeleton)
    embedding = skeleton.get_input_embeddings().weight.numel()
    if offloads_embedding:
        others -= embedding * size
    elif maps_weights:
        others -= sum(weight.numel() for weight in mapped_weights(skeleton)) * (size - STORED_BYTES)
        # Only the rows that are looked up are ever read from the file.
        others -= embedding * STORED_BYTES if has_own_embedding(skeleton) else 0
    linear_bytes: float = size
    if profile.precision == "nf4":
        # A CPU also keeps the scales in fp32, and in bf16 a second copy that is laid out for short passes.
        on_cpu = 4 / 64 + (FUSED_BYTES if machine.dtype == torch.bfloat16 else 0)
        linear_bytes = NF4_BYTES + (0 if machine.on_gpu else on_cpu)
    elif not (machine.on_gpu or training) and machine.dtype == torch.bfloat16:
        others += _changed_at_loading(skeleton) * size
    weights = sum(linear) * linear_bytes + others

    instruction = max(len(profile.instruction(form)) for form in Form)
    prompt = profile.image_size**2 // PIXELS_A_TOKEN + instruction // CHARACTERS_A_TOKEN
    wide = getattr(text, "intermediate_size", 4 * text.hidden_size)
    token_bytes = (WIDE_TENSORS * wide + HIDDEN_TENSORS * text.hidden_size) * size
    # One NF4 layer at a time is expanded.
    expanded = max(linear) * size if profile.precision == "nf4" else 0
    prompt_bytes = prompt * token_bytes + expanded + profile.image_size**2 * BYTES_A_PIXEL
    working: float = prompt_bytes
    if machine.on_gpu:
        # The CUDA graphs keep the memory of their largest step for themselves.
        step = SIZES[0] * (token_bytes + text.vocab_size * size) + expanded
        working = FRAGMENTATION * (working + step) + CUBLAS_BYTES

    kv_per_token = math.prod(slot_shape(text)) * size
    longest = prompt + MAX_NEW_TOKENS
    needs = MemoryNeeds(weights, working, kv_per_token, longest, offloads_embedding, maps_weights=maps_weights)
    if training or not is_supported(skeleton):
        return needs
    if not machine.on_gpu:
        return _sharing_passes(needs, machine, prompt_bytes, MOST_PROMPTS_ON_CPU if profile.precision == "nf4" else 1)
    # Where the tower's room adds half as many sequences again, they repay the copying of its weights for each image.
    tower = size * sum(layer.weight.numel() for layer in tower_linears(skeleton))
    if needs.kv_tokens(machine) * kv_per_token < 2 * tower:
        return replace(needs, weights=weights - tower, offloads_tower=True)
    return _sharing_passes(needs, machine, FRAGMENTATION * prompt_bytes, MOST_PROMPTS_ON_GPU)


def _sharing_passes(needs: MemoryNeeds, machine: Machine, prompt_bytes: float, most: int) -> MemoryNeeds:
    """Prompts that share a pass share the expanding of its NF4 weights, and the starting of its kernels."""
    sequences = needs.kv_tokens(machine) // needs.longest_sequence
    prompts = min(max(sequences // SEQUENCES_PER_PROMPT, 1), most)
    return replace(needs, working=needs.working + (prompts - 1) * prompt_bytes, prompts_a_pass=prompts)


def _changed_at_loading(skeleton: Any) -> int:
    """How many linear weights are converted to bf16, or merged with an adapter.

    oneDNN keeps its own copy of every weight. These are then in RAM twice, while the others stay in their file.
    """
    is_converted = skeleton.config.dtype != torch.bfloat16
    layers = ((name, layer) for name, layer in skeleton.named_modules() if isinstance(layer, torch.nn.Linear))
    return sum(layer.weight.numel() for name, layer in layers if is_converted or name.endswith(".base_layer"))


def check_fits(needs: MemoryNeeds, profile: Profile, machine: Machine) -> None:
    if machine.on_gpu and needs.least > machine.usable_bytes:
        needed = needs.least + machine.free_gpu - machine.usable_bytes
        smaller = " --precision nf4 needs less." if profile.precision == "full" else ""
        raise InputError(
            f"{profile.name} needs about {needed / GB:.1f} GB of GPU memory, and {machine.device} has "
            f"{machine.free_gpu / GB:.1f} GB free.{smaller} {ALTERNATIVES}"
        )
    ram = min(needs.least, HOST_BYTES) if machine.on_gpu else needs.least
    if ram > machine.free_ram:
        raise InputError(
            f"{profile.name} needs about {ram / GB:.1f} GB of RAM, and {machine.free_ram / GB:.1f} GB is free. "
            "Close other programs, or use a model server (--server URL)."
        )
