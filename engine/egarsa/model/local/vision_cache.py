"""Outputs of the frozen vision tower, kept on disk so that each image passes through it once."""

import hashlib
import os
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from transformers.utils import ModelOutput

from egarsa.io.digest import digest
from egarsa.model.local.loader import LoadedModel
from egarsa.model.local.prompting import encode_prompts, joined

# What the language model reads from the tower. The second is Qwen3-VL's: one list for each depth.
FEATURES = ("pooler_output", "deepstack_features")
PIXEL_INPUTS = ("pixel_values", "pixel_attention_mask")


class VisionCache:
    def __init__(self, folder: Path | None, loaded: LoadedModel) -> None:
        """With no folder, only the last image's outputs are kept."""
        self.folder = folder and folder / digest(loaded.vision_key, loaded.profile.image_size)
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
        self.last: tuple[Image.Image, dict[str, Any]] | None = None
        self.loaded = loaded

    def features(self, image: Image.Image) -> dict[str, Any]:
        if not self.folder:
            if not self.last or self.last[0] is not image:
                self.last = image, self._compute(image)
            return self.last[1]
        path = self.folder / f"{digest(image.size, hashlib.sha256(image.tobytes()).hexdigest())}.pt"
        if not path.exists():
            unfinished = path.with_suffix(f".{os.getpid()}")
            torch.save(self._compute(image), unfinished)
            unfinished.replace(path)
        return torch.load(path, map_location=self.loaded.model.device, weights_only=True)

    def _compute(self, image: Image.Image) -> dict[str, Any]:
        model, size = self.loaded.model, self.loaded.profile.image_size
        inputs = encode_prompts(self.loaded.processor, [image], [""], size).to(model.device)
        pixels = {name: inputs[name] for name in (*PIXEL_INPUTS, "image_grid_thw") if name in inputs}
        with torch.no_grad():
            output = model.get_image_features(**pixels, return_dict=True)
        return {name: getattr(output, name) for name in FEATURES if hasattr(output, name)}

    def replace_pixels(self, inputs: dict[str, Any], images: list[Image.Image]) -> dict[str, Any]:
        """The same model inputs, with these images' features in place of their pixels."""
        features = joined([self.features(image) for image in images])
        rest = {name: value for name, value in inputs.items() if name not in PIXEL_INPUTS}
        return rest | {"mm_encoder_outputs": {"image": ModelOutput(**features)}}
