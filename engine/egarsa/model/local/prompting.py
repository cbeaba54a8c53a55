"""The prompt's tokens and the risk level's tokens. Training and inference both come through here."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image

from egarsa.audit.vocabulary import LEVELS
from egarsa.errors import InputError
from egarsa.io.images import capped


def _request(instruction: str) -> list[dict[str, Any]]:
    return [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": instruction}]}]


def prompt_text(processor: Any, instruction: str) -> str:
    return processor.apply_chat_template(_request(instruction), add_generation_prompt=True, tokenize=False)


def reply_text(processor: Any, instruction: str, reply: str) -> str:
    """What follows the prompt when the model gives this reply, through its end-of-turn token."""
    turn = {"role": "assistant", "content": [{"type": "text", "text": reply}]}
    whole = processor.apply_chat_template([*_request(instruction), turn], tokenize=False)
    prompt = prompt_text(processor, instruction)
    if not whole.startswith(prompt):
        raise InputError("This model's chat template rewrites the prompt, so it cannot be trained here.")
    return whole.removeprefix(prompt).rstrip()


def encode_prompts(processor: Any, images: Sequence[Image.Image], instructions: Sequence[str], size: int) -> Any:
    """Model inputs for a batch, padded on the left so that every row ends where its answer starts."""
    texts = [prompt_text(processor, instruction) for instruction in instructions]
    start = processor.tokenizer.bos_token
    return processor(
        text=texts,
        images=[[capped(image, size)] for image in images],
        add_special_tokens=not (start and texts[0].startswith(start)),
        padding=True,
        padding_side="left",
        return_tensors="pt",
    )


def joined(parts: Sequence[Any]) -> Any:
    """Joins the model inputs of several batches into one. Their tensors may lie in dictionaries and lists."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, torch.Tensor):
        return torch.cat(list(parts))
    if isinstance(first, dict):
        return type(first)(**{name: joined([part[name] for part in parts]) for name in first})
    return [joined(items) for items in zip(*parts, strict=True)]


def risk_tokens(tokenizer: Any, before: str) -> list[int]:
    """The first token at which Low, Medium and High differ when they follow the text `before`.

    Found in context, because a tokenizer may split a level, or join it to the opening quote.
    """
    spellings = [tokenizer.encode(f'{before}{level}"', add_special_tokens=False) for level in LEVELS]
    first = next(tokens for tokens in zip(*spellings, strict=False) if len(set(tokens)) > 1)
    if len(set(first)) < len(LEVELS):
        raise InputError("This model's tokenizer does not tell the three risk levels apart in one token.")
    return list(first)
