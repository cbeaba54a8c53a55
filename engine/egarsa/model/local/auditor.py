"""Auditing with a model on this machine."""

import gc
import math
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import llguidance.hf
import torch
from PIL import Image
from transformers import GenerationConfig

from egarsa.audit.answer import Answer
from egarsa.audit.schema import MAX_NEW_TOKENS, Form
from egarsa.errors import Stopped
from egarsa.feedback import Feedback
from egarsa.model.auditor import Auditor, Jobs, K
from egarsa.model.local.drafts import Drafter
from egarsa.model.local.generate import generate
from egarsa.model.local.grammar import Grammar
from egarsa.model.local.hardware import is_out_of_memory, shortage
from egarsa.model.local.loader import LoadedModel
from egarsa.model.local.model_runner import ModelRunner, is_supported
from egarsa.model.local.prompting import encode_prompts
from egarsa.model.local.scheduler import Scheduler
from egarsa.model.local.sequence import Sequence
from egarsa.model.local.vision_cache import VisionCache

# More sequences at a time gain little, and a cancel loses the work on all of them.
MOST_ON_CPU, MOST_ON_GPU = 32, 64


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
        self.batch_size = batch_size or (MOST_ON_GPU if loaded.machine.on_gpu else MOST_ON_CPU)
        self.drafter = Drafter()
        self.constrained = constrained
        self.cache = VisionCache(vision_cache, loaded) if vision_cache else None
        # An audit is many streams, so the KV cache and its graphs are kept from one to the next.
        self.idle_runner: ModelRunner | None = None

        model, tokenizer = loaded.model, loaded.processor.tokenizer
        ends = model.generation_config.eos_token_id or tokenizer.eos_token_id
        self.end_tokens = [ends] if isinstance(ends, int) else list(ends)
        outputs = model.config.get_text_config().vocab_size
        self.vocabulary = llguidance.hf.from_tokenizer(tokenizer, max(outputs, len(tokenizer)), self.end_tokens)
        # This is replaced whole: a model's own file may ask for sampling or penalties, and those bend the logits.
        base = model.get_base_model() if hasattr(model, "peft_config") else model
        base.generation_config = GenerationConfig(
            do_sample=False,
            use_cache=True,
            max_new_tokens=MAX_NEW_TOKENS,
            eos_token_id=self.end_tokens,
            pad_token_id=tokenizer.pad_token_id,
        )

    def stream(self, jobs: Jobs[K], form: Form = Form.FULL) -> Iterator[list[tuple[K, Answer]]]:
        """If the memory runs out all the same, the unfinished frames start again, and half as many run from then on."""
        run = self._schedule if is_supported(self.loaded.model) else self._generate_in_batches
        jobs, preempted = iter(jobs), deque[tuple[K, Image.Image]]()

        def waiting() -> Iterator[tuple[K, Image.Image] | None]:
            while preempted:
                yield preempted.popleft()
            try:
                # `yield from` would close the caller's generator together with this one.
                for job in jobs:  # noqa: UP028
                    yield job
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                # The error has ended the caller's generator, so a retry would pass over the remaining frames.
                raise Stopped(f"Preparing a frame takes more than {shortage(error)}") from None

        while True:
            unfinished: dict[Sequence, tuple[K, Image.Image]] = {}
            try:
                yield from run(waiting(), self.grammar(form), unfinished)
                return
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if self.batch_size == 1:
                    raise Stopped(f"A single frame does not fit in {shortage(error)}") from None
            # This is outside the handler, whose traceback holds the failed pass's tensors.
            gc.collect()
            torch.cuda.empty_cache()
            preempted.extendleft(reversed(unfinished.values()))
            self.batch_size = max(1, math.ceil(self._cache_size() / self.loaded.memory.longest_sequence) // 2)
            self.feedback.info(f"The memory ran out, so {self.batch_size} frame(s) now run at a time.")

    def features(self, image: Image.Image) -> list[float]:
        # The audit of this image then takes them from the cache, and the tower runs only once.
        self.cache = self.cache or VisionCache(None, self.loaded)
        patches = [part.flatten(0, -2) for part in self.cache.features(image)["pooler_output"]]
        return torch.cat(patches).float().mean(dim=0).tolist()

    def grammar(self, form: Form) -> Grammar:
        return Grammar(self.loaded.processor.tokenizer, self.vocabulary, self.end_tokens, form, self.constrained)

    def new_sequence(self, grammar: Grammar) -> Sequence:
        return Sequence(grammar)

    def generate(self, images: list[Image.Image], form: Form = Form.FULL) -> list[Answer]:
        """Audits one batch through transformers' own loop, with which tests and benchmarks compare the scheduler."""
        sequences = [self.new_sequence(self.grammar(form)) for _ in images]
        generate(self.loaded.model, self.inputs(images, form), sequences, self.feedback)
        return [sequence.answer() for sequence in sequences]

    def inputs(self, images: list[Image.Image], form: Form) -> dict[str, Any]:
        processor, profile = self.loaded.processor, self.loaded.profile
        prompts = encode_prompts(processor, images, [profile.instruction(form)] * len(images), profile.image_size)
        inputs = dict(prompts.to(self.loaded.machine.device))
        return self.cache.replace_pixels(inputs, images) if self.cache else inputs

    def _schedule(
        self, jobs: Jobs[K], grammar: Grammar, unfinished: dict[Sequence, tuple[K, Image.Image]]
    ) -> Iterator[list[tuple[K, Answer]]]:
        runner = self.idle_runner or ModelRunner(self.loaded.model, self.loaded.machine, self._cache_size())
        # No other stream may write to this cache meanwhile, and a stream that fails lets it go.
        self.idle_runner = None
        scheduler = Scheduler(runner, self.drafter, self.loaded.memory, self.batch_size)
        jobs, more = iter(jobs), True
        while more or unfinished:
            self.feedback.stop_if_cancelled()
            try:
                while more and scheduler.has_room and (job := next(jobs)):
                    sequence = self.new_sequence(grammar)
                    unfinished[sequence] = job
                    scheduler.waiting[sequence] = self.inputs([job[1]], grammar.form)
            except StopIteration:
                more = False
            scheduler.step()
            if finished := [sequence for sequence in unfinished if sequence.finished]:
                yield [(unfinished.pop(sequence)[0], sequence.answer()) for sequence in finished]
        self.idle_runner = runner

    def _cache_size(self) -> int:
        """The tokens that all running sequences may have together."""
        memory = self.loaded.memory
        fitting = max(memory.kv_tokens(self.loaded.machine), memory.longest_sequence)
        return min(fitting, self.batch_size * memory.longest_sequence)

    def _generate_in_batches(
        self, jobs: Jobs[K], grammar: Grammar, unfinished: dict[Sequence, tuple[K, Image.Image]]
    ) -> Iterator[list[tuple[K, Answer]]]:
        arrived = filter(None, jobs)
        while batch := list(islice(arrived, self._cache_size() // self.loaded.memory.longest_sequence)):
            unfinished.update((self.new_sequence(grammar), job) for job in batch)
            inputs = self.inputs([image for _, image in batch], grammar.form)
            generate(self.loaded.model, inputs, list(unfinished), self.feedback)
            yield [(unfinished.pop(sequence)[0], sequence.answer()) for sequence in list(unfinished)]
