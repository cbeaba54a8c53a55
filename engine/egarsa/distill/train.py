"""From a recipe to a model folder."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import EarlyStoppingCallback, PrinterCallback, TrainingArguments, set_seed

from egarsa.audit.schema import MAX_HAZARDS, MAX_NEW_TOKENS, Form
from egarsa.dataset.records import Record, Task, read_records, require_images
from egarsa.dataset.splits import refuse_leaks
from egarsa.distill.adapt import baseline
from egarsa.distill.checkpoints import Checkpoints
from egarsa.distill.recipe import Recipe
from egarsa.distill.target import target_pieces
from egarsa.distill.trainer import Schedule, StudentTrainer
from egarsa.errors import InputError, Stopped
from egarsa.feedback import Feedback
from egarsa.model import hub
from egarsa.model.local.adapter import attach_adapter
from egarsa.model.local.auditor import LocalAuditor
from egarsa.model.local.hardware import inspect_machine
from egarsa.model.local.loader import LoadedModel, load_model
from egarsa.model.profile import ADAPTER_CONFIG, ADAPTER_FILES, PROFILE_FILE, Profile, within_chance


def train(recipe: Recipe, feedback: Feedback, overwrite: bool = False) -> Profile:
    """Trains, or continues an unfinished run of the same recipe, and saves the best checkpoint."""
    training, validation = _records(recipe)
    # Set by `accelerate launch`, which starts one process a GPU.
    processes, rank = int(os.environ.get("WORLD_SIZE", 1)), os.environ.get("LOCAL_RANK")
    if recipe.training.batch % (recipe.training.micro_batch * processes):
        raise InputError(f"The batch must be a multiple of micro_batch times the {processes} process(es).")
    profile, earlier = _starting_point(recipe, feedback)
    # Spelled out, so that the student keeps its wording if this project's changes.
    profile.instructions = {form: profile.instruction(form) for form in Form}
    checkpoints = Checkpoints(recipe, profile, earlier, training + validation, overwrite)

    device = f"cuda:{rank}" if rank and recipe.device != "cpu" else recipe.device
    if not rank and re.fullmatch(r"cuda:[1-9]\d*", device):
        # The Trainer would move the model to GPU 0.
        raise InputError(f"To train on {device}, set CUDA_VISIBLE_DEVICES={device[5:]} and use the device cuda.")
    # A CPU trains in fp32, where small updates are not rounded away.
    loaded = load_model(
        profile, inspect_machine(device, "float32" if device == "cpu" else None), feedback, training=True
    )
    checkpoints.check_base(loaded.provenance.weights)
    _warn_of_long_audits(training, loaded, feedback)
    if earlier:
        set_seed(recipe.training.seed)
        loaded.model = attach_adapter(loaded.model, earlier, trainable=True)
    else:
        _add_lora(loaded, recipe)
    arguments = _arguments(recipe, loaded, processes, checkpoints.folder)
    with arguments.main_process_first():
        if checkpoints.latest is None and arguments.should_save:
            checkpoints.begin(loaded.provenance.weights)
    # Its own feedback, which no one cancels: a cancel waits for the next checkpoint.
    auditor = LocalAuditor(loaded, Feedback(), recipe.training.validation_batch, vision_cache=recipe.vision_cache)
    trainer = StudentTrainer(
        recipe,
        auditor,
        feedback,
        args=arguments,
        train_dataset=training,
        eval_dataset=validation,
        callbacks=[EarlyStoppingCallback(recipe.training.patience)],
    )
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(Schedule(recipe, feedback))
    if checkpoint := checkpoints.latest:
        feedback.info(f"Continuing from {checkpoint}.")
    try:
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    except torch.OutOfMemoryError:
        raise Stopped(
            "Training ran out of GPU memory. Lower micro_batch or turn on gradient_checkpointing, and the same "
            'command continues. A new run needs less with precision = "nf4" or a smaller image_size.'
        ) from None

    if trainer.state.global_step < trainer.state.max_steps:
        feedback.info(
            f"Training stopped early, since {recipe.training.patience} validation(s) in a row were no better."
        )
    profile.adapter, profile.head = ".", None
    if recipe.model.revision is None and not Path(profile.base).is_dir():
        profile.revision = loaded.provenance.revision
    profile.quality = (
        f"Its QWK was {trainer.state.best_metric:z.2f} on the {len(validation)} validation records that "
        "chose its checkpoint, which flatters it. It has no test figure."
    )
    # Only the process that saves may fail for this, or the launcher would stop it before it has saved.
    if arguments.should_save:
        profile.at_chance = within_chance(trainer.state.best_metric, len(validation))
        _save(checkpoints, profile, trainer.state)
        if not feedback.cancelled.is_set() and (simple := baseline(training, validation, auditor)):
            feedback.info(
                f"With no training, a head on the frozen image features reaches QWK {simple} on the same validation "
                "records. If the student does no better, use `egarsa adapt`."
            )
    return profile


def _starting_point(recipe: Recipe, feedback: Feedback) -> tuple[Profile, Path | None]:
    """The student's profile, as yet with no adapter; and the folder of the adapter that it continues, if any."""
    model = recipe.model
    if not model.continue_from:
        return Profile(**model.model_dump(exclude_none=True)), None
    earlier = hub.resolve_profile(model.continue_from)
    folder = hub.fetch_adapter(earlier, feedback)
    if not folder:
        raise InputError(f"{model.continue_from} has no adapter to continue. Give it as model.base.")
    if folder.resolve() == recipe.output.resolve():
        raise InputError("The output is the student that the recipe continues. Choose another folder.")
    # Its measured quality and its operating point do not carry over.
    kept = earlier.model_dump(include={"base", "revision", "precision", "image_size", "instructions"})
    own = model.model_dump(exclude_unset=True, exclude={"continue_from"})
    own["instructions"] = earlier.instructions | model.instructions
    return Profile(**kept | {"scope": model.scope} | own), folder


def _records(recipe: Recipe) -> tuple[list[Record], list[Record]]:
    records = read_records(recipe.records)
    if unsplit := sum(record.split is None and not record.between_splits for record in records):
        raise InputError(f"{unsplit} record(s) have no split. Assign them with `egarsa dataset split`.")
    refuse_leaks(records)
    training = [record for record in records if record.split == "train" and record.tasks_available]
    validation = [r for r in records if r.split == "val" and Task.RISK in r.tasks_available]
    if not training or len({record.overall_risk_level for record in validation}) < 2:
        raise InputError("Training needs train records, and val records of at least two risk levels for QWK.")
    levels = {record.overall_risk_level for record in training if Task.RISK in record.tasks_available}
    if recipe.loss.risk and len(levels) < 2:
        raise InputError("The train records must give at least two risk levels. To teach no risk, set loss.risk to 0.")
    require_images(training + validation)
    return training, validation


def _warn_of_long_audits(records: list[Record], loaded: LoadedModel, feedback: Feedback) -> None:
    answers = ["".join(text for text, _ in target_pieces(record)) for record in records]
    long = [
        record.record_id
        for record, tokens in zip(records, loaded.processor.tokenizer(answers).input_ids, strict=True)
        if len(tokens) > MAX_NEW_TOKENS or (record.form is Form.FULL and len(record.hazards or ()) > MAX_HAZARDS)
    ]
    if long:
        feedback.warning(
            f"{len(long):,} train record(s), first {long[0]}, have over {MAX_NEW_TOKENS:,} tokens or {MAX_HAZARDS} "
            "hazards. A student that writes so much is cut off before it gives its risk. Shorten them."
        )


def _add_lora(loaded: LoadedModel, recipe: Recipe) -> None:
    """Only the language model gets adapters: some vision towers have layers of the same names."""
    lora = recipe.lora
    present = {name.rpartition(".")[2] for name, _ in loaded.model.get_decoder().named_modules()}
    if absent := set(lora.layers) - present:
        raise InputError(f"{recipe.model.base} has no language layer named {', '.join(sorted(absent))}.")
    layers = rf"{re.escape(loaded.language)}\..*\.({'|'.join(map(re.escape, lora.layers))})"
    config = LoraConfig(r=lora.rank, lora_alpha=lora.alpha, lora_dropout=lora.dropout, target_modules=layers)
    set_seed(recipe.training.seed)
    loaded.model = get_peft_model(loaded.model, config)
    # Or the adapter would name this machine's cache folder as its base.
    config.base_model_name_or_path = recipe.model.base


def _arguments(recipe: Recipe, loaded: LoadedModel, processes: int, checkpoints: Path) -> Any:
    training = recipe.training
    arguments = TrainingArguments(
        output_dir=str(checkpoints),
        num_train_epochs=training.epochs,
        learning_rate=training.learning_rate,
        adam_beta2=training.adam_beta2,
        lr_scheduler_type="cosine",
        warmup_steps=training.warmup,
        per_device_train_batch_size=training.micro_batch,
        gradient_accumulation_steps=training.batch // (training.micro_batch * processes),
        activation_checkpointing=training.gradient_checkpointing,
        activation_checkpointing_kwargs={"use_reentrant": False},
        use_cpu=not loaded.machine.on_gpu,
        bf16=loaded.machine.dtype == torch.bfloat16,
        fp16=loaded.machine.dtype == torch.float16,
        # `Schedule` decides when.
        eval_strategy="steps",
        save_strategy="steps",
        save_total_limit=2,
        metric_for_best_model="merit",
        greater_is_better=True,
        restore_callback_states_from_checkpoint=True,
        logging_steps=10,
        logging_first_step=True,
        seed=training.seed,
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        ddp_find_unused_parameters=False,
        disable_tqdm=True,
        report_to="none",
    )
    # With several GPUs in one process, the Trainer would copy the model across them all.
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments


def _save(checkpoints: Checkpoints, profile: Profile, state: Any) -> None:
    # The state's own path to the best checkpoint is stale if the folder has moved.
    output, best = checkpoints.output, checkpoints.folder / f"checkpoint-{state.best_global_step}"
    if not (best / ADAPTER_CONFIG).exists():
        raise InputError(f"The best checkpoint, {best}, is gone. Delete {checkpoints.folder}, and train again.")
    # The profile goes first and comes last, so that it never stands beside another run's weights.
    (output / PROFILE_FILE).unlink(missing_ok=True)
    for name in ADAPTER_FILES:
        if (best / name).exists():
            shutil.copyfile(best / name, output / name)
    history = {"best_step": state.best_global_step, "log": state.log_history}
    (output / "history.json").write_text(json.dumps(history, indent=1), "utf-8")
    profile.save(output)
    shutil.rmtree(checkpoints.folder)
