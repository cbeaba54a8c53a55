"""Auditing with a model on this machine."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import llguidance.hf
import torch
from peft import PeftModel
from PIL import Image
from transformers import GenerationConfig

from egarsa.audit.answer import Answer
from egarsa.audit.schema import MAX_NEW_TOKENS, Form
from egarsa.errors import Stopped
from egarsa.feedback import Feedback
from egarsa.model.batch import ARCHITECTURES, Batch
from egarsa.model.decoding import AuditDecoder, Rules
from egarsa.model.drafts import Drafts
from egarsa.model.hardware import CHOICES, rows_that_fit
from egarsa.model.jobs import Auditor, Jobs, K
from egarsa.model.loading import LoadedModel
from egarsa.model.prompting import encode_prompts
from egarsa.model.vision_cache import VisionCache


class LocalAuditor(Auditor):
    def __init__(
        self,
        loaded: LoadedModel,
        feedback: Feedback,
        batch_size: int | None = None,
        constrained: bool = True,
        vision_cache: Path | None = None,
    ) -> None:
        self.loaded = loaded
        self.provenance = loaded.provenance
        self.feedback = feedback
        self.batch_size = batch_size or rows_that_fit(loaded.machine, loaded.model.config, loaded.profile.image_size)
        self.drafts = Drafts()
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

    def stream(self, jobs: Jobs[K], form: Form = Form.FULL) -> Iterator[list[tuple[K, Answer]]]:
        """A batch that does not fit in memory is halved, for good, and its rows start again."""
        config = self.loaded.model.config
        # Other kinds of attention would misread the batch's mask.
        suits = config.model_type in ARCHITECTURES and config.get_text_config()._attn_implementation == "sdpa"
        loop = self._continuous if suits else self._in_batches
        jobs, again = iter(jobs), deque[tuple[K, Image.Image]]()

        def waiting() -> Iterator[tuple[K, Image.Image] | None]:
            while again:
                yield again.popleft()
            # Not `yield from`, which would close the caller's generator with this one.
            for job in jobs:  # noqa: UP028
                yield job

        while True:
            in_hand: dict[Any, tuple[K, Image.Image]] = {}
            try:
                yield from loop(waiting(), self.rules(form), in_hand)
                return
            except torch.OutOfMemoryError:
                if self.batch_size == 1:
                    raise Stopped(f"A single frame does not fit in the GPU's memory. {CHOICES}") from None
            # Outside the handler, whose traceback holds the failed batch's tensors.
            torch.cuda.empty_cache()
            again.extend(in_hand.values())
            self.batch_size //= 2
            self.feedback.info(f"Out of memory; going on with {self.batch_size} frame(s) at a time.")

    def rules(self, form: Form) -> Rules:
        return Rules(self.loaded.processor.tokenizer, self.vocabulary, self.end_tokens, form, self.constrained)

    def generate(self, images: Sequence[Image.Image], rules: Rules) -> list[Answer]:
        """One batch through transformers' own loop: slower, and right for any architecture."""
        decoder = AuditDecoder(rules, self.feedback)
        with torch.no_grad():
            self.loaded.model.generate(**self.inputs(images, rules.form), logits_processor=[decoder])
        return decoder.answers()

    def inputs(self, images: Sequence[Image.Image], form: Form) -> dict[str, Any]:
        model, processor, profile = self.loaded.model, self.loaded.processor, self.loaded.profile
        prompts = encode_prompts(processor, images, [profile.instruction(form)] * len(images), profile.image_size)
        inputs = dict(prompts.to(model.device))
        return self.cache.replace_pixels(inputs, list(images)) if self.cache else inputs

    def _continuous(
        self, jobs: Jobs[K], rules: Rules, in_hand: dict[Any, tuple[K, Image.Image]]
    ) -> Iterator[list[tuple[K, Answer]]]:
        batch = Batch(self.loaded.model, self.batch_size, self.drafts)
        jobs, more = iter(jobs), True
        while more or in_hand:
            while more and len(in_hand) < self.batch_size:
                self.feedback.stop_if_cancelled()
                try:
                    job = next(jobs)
                except StopIteration:
                    job, more = None, False
                if job is None:
                    break
                writing = rules.begin()
                in_hand[writing] = job
                batch.add(self.inputs([job[1]], rules.form), writing)
            self.feedback.stop_if_cancelled()
            if batch.rows:
                batch.step()
            if finished := [writing for writing in in_hand if writing.done]:
                yield [(in_hand.pop(writing)[0], writing.answer()) for writing in finished]

    def _in_batches(
        self, jobs: Jobs[K], rules: Rules, in_hand: dict[Any, tuple[K, Image.Image]]
    ) -> Iterator[list[tuple[K, Answer]]]:
        arrived = filter(None, jobs)
        while batch := list(islice(arrived, self.batch_size)):
            in_hand.update(enumerate(batch))
            answers = self.generate([image for _, image in batch], rules)
            in_hand.clear()
            yield [(key, answer) for (key, _), answer in zip(batch, answers, strict=True)]
