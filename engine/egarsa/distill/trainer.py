"""transformers' Trainer, with the paper's loss and with validation by the student's own answers."""

from collections import defaultdict
from statistics import fmean
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from transformers import Trainer, TrainerCallback

from egarsa.dataset.records import Record, Task
from egarsa.distill.batches import make_batch
from egarsa.distill.curves import plot_curves
from egarsa.distill.loss import batch_loss, risk_adjustment, task_losses
from egarsa.distill.predict import predict
from egarsa.distill.recipe import Recipe
from egarsa.evaluation.metrics import hazard_metrics, qwk
from egarsa.evaluation.scoring import Scorer
from egarsa.feedback import Feedback
from egarsa.model.local.auditor import LocalAuditor


class StudentTrainer(Trainer):
    def __init__(self, recipe: Recipe, auditor: LocalAuditor, feedback: Feedback, **trainer: Any) -> None:
        super().__init__(model=auditor.loaded.model, data_collator=_as_they_are, **trainer)
        # The loss is a mean over the micro-batch, so the Trainer must divide by the accumulation steps.
        self.loss_is_scaled_for_ga = False
        self.auditor = auditor
        self.feedback = feedback
        self.weights = {task: getattr(recipe.loss, task) for task in Task}
        levels = [r.overall_risk_level for r in self.train_dataset if Task.RISK in r.tasks_available]
        self.adjustment = risk_adjustment(levels, recipe.loss.tau)
        self.recent: dict[Task, list[float]] = defaultdict(list)

    def compute_loss(self, model: Any, inputs: dict[str, list[Record]], *_: Any, **__: Any) -> torch.Tensor:
        batch = make_batch(inputs["records"], self.auditor.loaded, self.auditor.cache)
        rows = zip(batch.target_logits(model), batch.targets, strict=True)
        records = [task_losses(logits, target, self.adjustment) for logits, target in rows]
        for losses in records:
            for task, loss in losses.items():
                self.recent[task].append(loss.item())
        return batch_loss(records, self.weights)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            logs |= {f"{task}_loss": fmean(losses) for task, losses in self.recent.items()}
            self.recent.clear()
        super().log(logs, start_time)

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        """QWK of generated answers. Scoring the risk token after the true hazards would give it away."""
        self.model.eval()
        share = self.eval_dataset[self.args.process_index :: self.args.world_size]
        own = list(predict(share, self.auditor, self.feedback, "Validating"))
        # Training needs the memory of the KV cache back.
        self.auditor.idle_runner = None
        scorer = Scorer("validation", {prediction.record_id: prediction for prediction in gather_object(own)})
        records = self.eval_dataset
        agreement = qwk([record.overall_risk_level for record in records], [scorer.risk(record) for record in records])
        found = hazard_metrics(scorer.hazard_cells(records).sum(axis=0))["micro_f1"]
        agreement, found = np.nan_to_num([agreement, found]).tolist()
        # A small validation set often gives two checkpoints the same QWK. Their hazards then decide.
        metrics = {"eval_qwk": agreement, "eval_hazard_f1": found, "eval_merit": agreement + 1e-6 * found}
        self.log(metrics)
        self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics


class Schedule(TrainerCallback):
    """Reports progress, and saves between validations and on cancel so that little is ever lost."""

    def __init__(self, recipe: Recipe, feedback: Feedback) -> None:
        self.save_every = recipe.training.save_every
        self.validate_every = recipe.training.validate_every
        self.curves = recipe.output / "curves.png"
        self.feedback = feedback

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.feedback.progress("Training", state.global_step, state.max_steps)
        # Decided at the step, not at the epoch's end, so that a checkpoint always follows its validation.
        due = state.global_step % self.validate_every == 0 if self.validate_every else state.epoch.is_integer()
        control.should_evaluate = due or state.global_step == state.max_steps
        control.should_save = (
            control.should_evaluate or state.global_step % self.save_every == 0 or self.feedback.cancelled.is_set()
        )

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero:
            plot_curves(state.log_history, self.curves)
        # A run that is over is saved as a model. Resumed, it would go on past an early stop.
        if not control.should_training_stop:
            self.feedback.stop_if_cancelled()

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        shown = [f"{name} {value:z.3f}" for name, value in logs.items() if name.endswith(("_loss", "_qwk", "_f1"))]
        if shown and state.is_world_process_zero:
            self.feedback.info(f"Step {state.global_step} of {state.max_steps}: {', '.join(shown)}")


def _as_they_are(records: list[Record]) -> dict[str, list[Record]]:
    return {"records": records}
