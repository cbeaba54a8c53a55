"""Decoding with transformers' `generate`. It is slower than the scheduler, and right for any architecture."""

from typing import Any

import torch
from transformers import LogitsProcessor

from egarsa.feedback import Feedback
from egarsa.model.local.sequence import Sequence


class SequenceProcessor(LogitsProcessor):
    """Lets each sequence choose its next token, and leaves `generate` no other."""

    def __init__(self, sequences: list[Sequence], feedback: Feedback) -> None:
        self.sequences, self.feedback = sequences, feedback

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.feedback.stop_if_cancelled()
        best, tokens = (values.tolist() for values in scores.max(dim=-1))
        chosen = [seq.append_token(*step) for seq, *step in zip(self.sequences, scores, best, tokens, strict=True)]
        forced = torch.full_like(scores, -torch.inf)
        forced[range(len(chosen)), chosen] = 0
        return forced


@torch.no_grad()
def generate(model: Any, inputs: dict[str, Any], sequences: list[Sequence], feedback: Feedback) -> None:
    """Finishes one sequence for each row of the inputs."""
    model.generate(**inputs, logits_processor=[SequenceProcessor(sequences, feedback)])
