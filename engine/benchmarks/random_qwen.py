"""A model folder with Qwen3-VL-8B's dimensions and random weights, and audits for it to replay."""

import json
import random
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from PIL import Image
from safetensors.torch import save_file
from tokenizers import pre_tokenizers
from transformers import (
    Qwen2Tokenizer,
    Qwen2VLImageProcessor,
    Qwen3VLConfig,
    Qwen3VLForConditionalGeneration,
    Qwen3VLProcessor,
    Qwen3VLVideoProcessor,
)

from egarsa.audit.schema import LAND_USES, Form
from egarsa.audit.vocabulary import LEVELS, Category
from egarsa.model.profile import Profile

TEXT_KEYS = (
    "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads head_dim vocab_size"
)
VISION_KEYS = "depth hidden_size intermediate_size num_heads out_hidden_size deepstack_visual_indexes"
# The language model, its three kinds of position, and the vision tower.
SIZES: dict[str, tuple[Any, ...]] = {
    "8b": ((4096, 12288, 36, 32, 8, 128, 151936), [24, 20, 20], (27, 1152, 4304, 16, 4096, [8, 16, 24])),
    # This is a twelfth of the language model, at its real widths.
    "shallow": ((4096, 12288, 3, 32, 8, 128, 12672), [24, 20, 20], (3, 288, 1076, 4, 4096, [0, 1, 2])),
    "narrow": ((1024, 3072, 3, 8, 2, 128, 2048), [24, 20, 20], (3, 288, 1076, 4, 1024, [0, 1, 2])),
    "tiny": ((64, 128, 2, 4, 2, 16, 2048), [4, 2, 2], (2, 32, 64, 2, 64, [0, 1])),
}
MARKS = {
    "image": "<|image_pad|>",
    "video": "<|video_pad|>",
    "vision_start": "<|vision_start|>",
    "vision_end": "<|vision_end|>",
}
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{% for part in message.content %}"
    "{% if part.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>{% else %}{{ part.text }}{% endif %}"
    "{% endfor %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SHARD_BYTES = 2e9
# Street View's size, that of a phone's photo once it is capped, and the largest that the model is given.
STREET_VIEW, PHOTO, SQUARE = (640, 640), (1024, 768), (1024, 1024)


def invented_audit(seed: int) -> str:
    """As long as the paper's, with 3 to 9 hazards. Its free text is random words, which drafts cannot guess."""
    chance, words = random.Random(seed), sorted({word for word in Form.FULL.instruction.split() if word.isalpha()})

    def text(length: int) -> str:
        return " ".join(chance.choices(words, k=length))

    categories = chance.sample(list(Category), chance.choice([3, 3, 3, 4, 4, 4, 4, 4, 5, 8]))
    hazards = [
        {"hazard_name": c.label, "hazard_category": c, "observation": text(22), "severity": chance.choice(LEVELS)}
        for c in categories
    ]
    scene = {"location_description": text(30), "road_type": "single carriageway", "land_use": chance.choice(LAND_USES)}
    ending = {"overall_risk_level": chance.choice(LEVELS), "additional_recommendations": text(33)}
    return json.dumps(scene | {"hazards": hazards, "critical_safety_issues": [text(6), text(6)]} | ending)


def picture(size: tuple[int, int]) -> Image.Image:
    """Coarse noise. Fine noise would look the same in every picture to the check for leaks."""
    return Image.effect_noise((16, 16), 60).convert("RGB").resize(size)


def configuration(size: str, **token_ids: int) -> Any:
    text, sections, vision = SIZES[size]
    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": sections, "mrope_interleaved": True}
    return Qwen3VLConfig(
        text_config=dict(zip(TEXT_KEYS.split(), text, strict=True), rope_parameters=rope),
        vision_config=dict(zip(VISION_KEYS.split(), vision, strict=True)),
        tie_word_embeddings=False,
        **token_ids,
    )


def save_model(folder: Path, size: str) -> None:
    """A shard at a time, so that it needs little memory."""
    tokenizer = _save_processor(folder)
    config = configuration(
        size, **{f"{name}_token_id": tokenizer.convert_tokens_to_ids(m) for name, m in MARKS.items()}
    )
    config.save_pretrained(folder)
    with torch.device("meta"):
        model = Qwen3VLForConditionalGeneration(config)
    shards: list[dict[str, torch.Tensor]] = [{}]
    for name, outline in model.state_dict().items():
        if 2 * sum(tensor.numel() for tensor in shards[-1].values()) > SHARD_BYTES:
            shards.append({})
        shards[-1][name] = outline
    for number, shard in enumerate(shards):
        save_file(_filled(shard), folder / f"model-{number}.safetensors")
    places = {name: f"model-{number}.safetensors" for number, shard in enumerate(shards) for name in shard}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))

    lora = LoraConfig(r=16, lora_alpha=32, target_modules=["q_proj", "k_proj", "v_proj", "o_proj"])
    lora.save_pretrained(str(folder / "adapter"))
    weights = get_peft_model_state_dict(get_peft_model(model, lora), save_embedding_layers=False)
    save_file(_filled(weights), folder / "adapter" / "adapter_model.safetensors")
    Profile(name=f"random Qwen3-VL ({size})", base=".", adapter="./adapter", precision="nf4").save(folder)


def _filled(outlines: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    noise = (0.02 * torch.randn(1_000_003)).bfloat16()
    return {
        name: noise.repeat(outline.numel() // len(noise) + 1)[: outline.numel()].view(outline.shape) + ("norm" in name)
        for name, outline in outlines.items()
    }


def _save_processor(folder: Path) -> Any:
    alphabet = ["<|endoftext|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Qwen2Tokenizer(
        vocab=dict(zip(alphabet, range(len(alphabet)), strict=True)), merges=[]
    ).train_new_from_iterator(
        [Form.FULL.instruction, *map(invented_audit, range(50))],
        2000,
        new_special_tokens=["<|im_start|>", "<|im_end|>", *MARKS.values()],
        show_progress=False,
    )
    tokenizer.eos_token = "<|im_end|>"
    images = Qwen2VLImageProcessor(patch_size=16, merge_size=2, size={"shortest_edge": 1024, "longest_edge": 2**24})
    Qwen3VLProcessor(images, tokenizer, Qwen3VLVideoProcessor(), chat_template=TEMPLATE).save_pretrained(folder)
    return tokenizer
