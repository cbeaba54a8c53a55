"""The paper's loss: each task's own mean cross-entropy, weighted, with the risk logits adjusted."""

from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from torch.nn.functional import cross_entropy

from egarsa.audit.vocabulary import LEVELS, Risk
from egarsa.dataset.records import Task
from egarsa.distill.target import Target


def risk_adjustment(levels: Iterable[Risk], tau: float) -> torch.Tensor:
    """τ · log(prior) of each level. One that training lacks counts once, to keep the logarithm finite."""
    counts = Counter(levels)
    seen = torch.tensor([max(1, counts[level]) for level in LEVELS])
    return tau * (seen / seen.sum()).log()


def task_losses(logits: torch.Tensor, target: Target, adjustment: torch.Tensor) -> dict[Task, torch.Tensor]:
    """One record's cross-entropy for each task that it supervises. Row i of `logits` predicts token i."""
    logits = logits.float()
    if target.risk_at is not None:
        logits = logits.clone()
        logits[target.risk_at, target.level_tokens] += adjustment.to(logits.device)
    per_token = cross_entropy(logits, torch.tensor(target.tokens, device=logits.device), reduction="none")
    losses = {}
    for task in Task:
        if own := [index for index, token_task in enumerate(target.tasks) if token_task is task]:
            # A level counts as one token. A mean over "Med" and "ium" would halve that class's weight.
            losses[task] = per_token[own].sum() if task is Task.RISK else per_token[own].mean()
    return losses


def batch_loss(records: Sequence[dict[Task, torch.Tensor]], weights: dict[Task, float]) -> torch.Tensor:
    """The mean over records of Σ w · CE."""
    terms = [weights[task] * loss for losses in records for task, loss in losses.items()]
    return torch.stack(terms).sum() / len(records)
