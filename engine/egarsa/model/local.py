"""Auditing with a model on this machine."""

from collections.abc import Sequence
from pathlib import Path

import llguidance.hf
import torch
from peft import PeftModel
from PIL import Image
from transformers import GenerationConfig

from egarsa.audit.answer import Answer
from egarsa.audit.schema import MAX_NEW_TOKENS, Form
from egarsa.errors import Stopped
from egarsa.feedback import Feedback
from egarsa.model.decoding import AuditDecoder
from egarsa.model.hardware import CHOICES
from egarsa.model.loading import LoadedModel
from egarsa.model.prompting import encode_prompts
from egarsa.model.vision_cache import VisionCache


class LocalAuditor:
    def __init__(
        self,
        loaded: LoadedModel,
        feedback: Feedback,
        batch_size: int = 8,
        constrained: bool = True,
        vision_cache: Path | None = None,
    ) -> None:
        self.loaded = loaded
        self.provenance = loaded.provenance
        self.feedback = feedback
        self.batch_size = batch_size
        self.constrained = constrained
        self.cache = VisionCache(vision_cache, loaded) if vision_cache else None

        model, tokenizer = loaded.model, loaded.processor.tokenizer
        ends = model.generation_config.eos_token_id or tokenizer.eos_token_id
        self.end_tokens = [ends] if isinstance(ends, int) else list(ends)
        outputs = model.config.get_text_config().vocab_size
        self.vocabulary = llguidance.hf.from_tokenizer(tokenizer, max(outputs, len(tokenizer)), self.end_tokens)
        # Replaced whole: a model's own file may ask for sampling or penalties, and those bend the logits.
        base = model.get_base_model() if isinstance(model, PeftModel) else model
        base.generation_config = GenerationConfig(
            do_sample=False,
            use_cache=True,
            max_new_tokens=MAX_NEW_TOKENS,
            eos_token_id=self.end_tokens,
            pad_token_id=tokenizer.pad_token_id,
        )

    def audit(self, images: Sequence[Image.Image], form: Form = Form.FULL) -> list[Answer]:
        """One answer an image. A batch that does not fit in memory is halved, for good."""
        answers: list[Answer] = []
        while batch := list(images[len(answers) : len(answers) + self.batch_size]):
            try:
                answers += self._generate(batch, form)
                continue
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise Stopped(f"A single frame does not fit in the GPU's memory. {CHOICES}") from None
            # Outside the handler, whose traceback holds the failed batch's tensors.
            torch.cuda.empty_cache()
            self.batch_size = len(batch) // 2
            self.feedback.info(f"Out of memory; going on with batches of {self.batch_size}.")
        return answers

    def _generate(self, images: list[Image.Image], form: Form) -> list[Answer]:
        model, processor, profile = self.loaded.model, self.loaded.processor, self.loaded.profile
        prompts = encode_prompts(processor, images, [profile.instruction(form)] * len(images), profile.image_size)
        inputs = dict(prompts.to(model.device))
        if self.cache:
            inputs = self.cache.replace_pixels(inputs, images)
        decoder = AuditDecoder(
            processor.tokenizer, self.vocabulary, self.end_tokens, form, self.constrained, self.feedback
        )
        with torch.no_grad():
            model.generate(**inputs, logits_processor=[decoder])
        return decoder.answers()
