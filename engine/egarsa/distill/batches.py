"""Records to training batches: the inference prompt, followed by the target."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import pad

from egarsa.dataset.records import Record
from egarsa.distill.target import Target, encode_target
from egarsa.model.local.loader import LoadedModel
from egarsa.model.local.prompting import encode_prompts
from egarsa.model.local.vision_cache import VisionCache


@dataclass
class Batch:
    inputs: dict[str, Any]
    targets: list[Target]

    def target_logits(self, model: Any) -> list[torch.Tensor]:
        """For each record, the logits that predict its target's tokens. The prompt's are never computed."""
        longest = max(len(target.tokens) for target in self.targets)
        logits = model(**self.inputs, logits_to_keep=longest + 1, use_cache=False).logits
        return [row[-len(target.tokens) - 1 : -1] for row, target in zip(logits, self.targets, strict=True)]


def make_batch(records: list[Record], loaded: LoadedModel, cache: VisionCache | None) -> Batch:
    processor, profile = loaded.processor, loaded.profile
    images = [record.open_image(profile.image_size) for record in records]
    instructions = [profile.instruction(record.form) for record in records]
    targets = [encode_target(processor, *pair) for pair in zip(instructions, records, strict=True)]
    inputs = dict(encode_prompts(processor, images, instructions, profile.image_size))

    # Inputs with a value for each token get their target's values, and are padded on the left again.
    in_prompt = inputs["attention_mask"].bool()
    for name in ("input_ids", "attention_mask", "mm_token_type_ids", "token_type_ids"):
        if name not in inputs:
            continue
        rows = []
        for prompt, mask, target in zip(inputs[name], in_prompt, targets, strict=True):
            tail = target.tokens if name == "input_ids" else [int(name == "attention_mask")] * len(target.tokens)
            rows.append(torch.cat([prompt[mask], prompt.new_tensor(tail)]))
        filler = processor.tokenizer.pad_token_id if name == "input_ids" else 0
        width = max(map(len, rows))
        inputs[name] = torch.stack([pad(row, (width - len(row), 0), value=filler) for row in rows])

    inputs = {name: value.to(loaded.model.device) for name, value in inputs.items()}
    return Batch(cache.replace_pixels(inputs, images) if cache else inputs, targets)
