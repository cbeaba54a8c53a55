import gc
import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from egarsa.audit.schema import Form
from egarsa.dataset.records import read_records, write_records
from egarsa.dataset.splits import assign_splits
from egarsa.distill import train as training
from egarsa.distill.batches import make_batch
from egarsa.distill.checkpoints import INCIDENTAL
from egarsa.distill.recipe import read_recipe
from egarsa.distill.train import train
from egarsa.errors import Cancelled, InputError, Stopped
from egarsa.io.digest import digest, file_digest
from egarsa.model.factory import open_auditor
from egarsa.model.local.vision_cache import VisionCache
from egarsa.model.options import ModelOptions
from tests.support.samples import ROOT, Recorder, noise, place, record, write_corpus, write_jsonl


@pytest.fixture
def recipe(qwen, device, tmp_path):
    """The paper's recipe, pointed at the tiny Qwen3-VL and cut down to eight records."""

    def make(file="paper.toml", output="student", **settings):
        recipe = read_recipe(ROOT / "training" / file)
        recipe.records, recipe.output, recipe.device = write_corpus(tmp_path), tmp_path / output, device
        recipe.model.base = str(qwen)
        recipe.training = recipe.training.model_copy(update={"batch": 4, "validate_every": None} | settings)
        return recipe

    return make


def adapter(folder):
    return load_file(folder / "adapter_model.safetensors")


def history(folder):
    return json.loads((folder / "history.json").read_text())


def test_the_paper_recipe_has_the_papers_values():
    recipe = read_recipe(ROOT / "training" / "paper.toml")
    assert (recipe.lora.rank, recipe.lora.alpha, recipe.lora.dropout) == (16, 32, 0.05)
    assert recipe.loss.model_dump() == {"hazard": 1, "risk": 1, "recommendation": 0.5, "tau": 1}
    steps = recipe.training
    assert (steps.epochs, steps.learning_rate, steps.warmup, steps.batch, steps.micro_batch) == (
        2,
        1e-4,
        0.03,
        16,
        2,
    )


@pytest.mark.parametrize("file", ["paper.toml", "paper-qlora.toml"])
def test_only_language_lora_weights_change_and_the_folder_is_a_model(recipe, feedback, monkeypatch, file):
    before, in_graph, add_lora = {}, [], training._add_lora

    def watch(loaded, recipe):
        add_lora(loaded, recipe)
        loaded.model.model.model.visual.register_forward_hook(
            lambda _, __, out: in_graph.append(out.pooler_output.requires_grad)
        )
        before.update({name: (p, p.detach().clone()) for name, p in loaded.model.named_parameters()})

    monkeypatch.setattr(training, "_add_lora", watch)
    run = recipe(file)
    profile = train(run, feedback)

    changed = {name for name, (now, then) in before.items() if not torch.equal(now, then)}
    assert changed == {name for name in before if "lora_" in name}
    assert len(changed) == 2 * 4 * 2 and all("language_model" in name for name in changed)
    assert in_graph and not any(in_graph)
    assert ("Training", 4, 4) in feedback.steps and (run.output / "curves.png").exists()
    auditor = open_auditor(ModelOptions(str(run.output), "cpu", dtype="float32", allow_chance_level=True), feedback)
    assert auditor.provenance.precision == ("nf4+float32" if "qlora" in file else "float32")
    assert auditor.provenance.quality == profile.quality
    assert auditor.audit([noise(0)])[0].audit


def test_training_takes_the_gaps_that_splitting_a_road_leaves(recipe, tmp_path):
    run, rows = recipe(), []
    for n in range(60):
        noise(n).save(tmp_path / f"{n}.png")
        position = {"latitude": 24, "longitude": place(50 * n)[0]}
        rows.append(record(n, ("Low", "High")[n % 2], source="teacher", split=None, location=str(n // 10), **position))
    run.records = tmp_path / "split.jsonl"
    write_records(run.records, assign_splits(read_records(write_jsonl(tmp_path / "road.jsonl", rows)), (0.6, 0.2, 0.2)))
    learned, validated = training._records(run)
    assert 50 < len(learned) + len(validated) + len(read_records(run.records, "test")) < 60


@pytest.mark.parametrize("stop_at", [1, 2, 3])
def test_a_resumed_run_equals_an_unbroken_one(recipe, device, feedback, monkeypatch, stop_at):
    # The last checkpoint must win, or the steps after the break would go unexamined.
    scores = iter(range(10))
    monkeypatch.setattr("egarsa.distill.trainer.qwk", lambda *_: next(scores) / 10)

    class Interrupting(Recorder):
        def progress(self, stage, done, total):
            if (stage, done) == ("Training", stop_at):
                self.cancelled.set()

    whole, broken = recipe(output="whole"), recipe(output="broken")
    train(whole, feedback)
    with pytest.raises(Cancelled):
        train(broken, Interrupting())
    resumed = Recorder()
    train(broken, resumed)

    assert [done for stage, done, _ in resumed.steps if stage == "Training"] == list(range(stop_at + 1, 5))
    validated = [[e["step"] for e in history(r.output)["log"] if "eval_qwk" in e] for r in (whole, broken)]
    assert validated == [[2, 4], [2, 4]]
    # A GPU does not always add numbers up in the same order.
    rounding = 0 if device == "cpu" else 1e-6
    torch.testing.assert_close(adapter(broken.output), adapter(whole.output), rtol=0, atol=rounding)


def test_a_run_does_not_continue_on_other_base_weights(recipe, qwen, tmp_path):
    run, weights = recipe(), shutil.copytree(qwen, tmp_path / "base") / "model.safetensors"
    run.model.base = str(weights.parent)
    interrupt(run, 1)
    other = tmp_path / weights.name
    save_file({name: -value for name, value in load_file(qwen / weights.name).items()}, other, {"format": "pt"})
    # Windows would not let a mapped file be replaced.
    gc.collect()
    other.replace(weights)
    with pytest.raises(InputError, match="other base weights"):
        train(run, Recorder())


def interrupt(run, step, overwrite=False):
    feedback = Recorder()
    feedback.progress = lambda stage, done, total: (stage, done) == ("Training", step) and feedback.cancelled.set()
    with pytest.raises(Cancelled):
        train(run, feedback, overwrite)


def steps_taken(run, overwrite=False):
    feedback = Recorder()
    train(run, feedback, overwrite)
    return [done for stage, done, _ in feedback.steps if stage == "Training"]


def test_a_run_continues_through_what_does_not_change_it_and_names_what_does(recipe, qwen, tmp_path):
    run = recipe(save_every=1)
    interrupt(run, 3, overwrite=True)
    (run.output / "checkpoints" / "checkpoint-3" / "trainer_state.json").write_text("")
    run.output = run.output.rename(tmp_path / "moved")
    run.model.scope, run.model.base = "Roads of Sylhet.", str(shutil.copytree(qwen, tmp_path / "base"))

    image = read_records(run.records, "train")[0].image_path
    original, other = image.read_bytes(), run.model_copy(deep=True)
    noise(99).save(image)
    other.lora.rank, other.model.instructions = 4, {Form.FULL: "Audit."}
    with pytest.raises(InputError, match=r"other model\.instructions, lora\.rank, images"):
        train(other, Recorder())
    image.write_bytes(original)
    assert steps_taken(run, overwrite=True) == [3, 4]
    assert steps_taken(run, overwrite=True) == [1, 2, 3, 4]


def test_a_run_that_release_0_2_0_began_continues(recipe):
    run = recipe()
    interrupt(run, 3)
    settings = run.model_dump(mode="json", exclude=INCIDENTAL)
    (run.output / "checkpoints" / "origin.txt").write_text(digest(settings, file_digest(run.records)))
    (run.output / "checkpoints" / "base.txt").unlink()
    assert steps_taken(run) == [4]


def test_records_that_cannot_teach_the_risk_are_named(recipe, feedback):
    run = recipe(epochs=1)
    records = read_records(run.records)
    first = next(own for own in records if own.split == "train" and own.form == "full")
    first.recommendation = "সড়ক " * 1000
    write_records(run.records, records)
    train(run, feedback)
    assert f"1 train record(s), first {first.record_id}, have over 1,024 tokens" in " ".join(feedback.messages)
    for own in records:
        own.overall_risk_level = first.overall_risk_level if own.split == "train" else own.overall_risk_level
    write_records(run.records, records)
    with pytest.raises(InputError, match="train records must give at least two"):
        train(run, feedback, overwrite=True)
    run.loss.risk = 0
    assert steps_taken(run, overwrite=True) == [1, 2]


def test_a_recipes_paths_are_its_own(tmp_path):
    (tmp_path / "base").mkdir()
    path, text = tmp_path / "recipe.toml", 'records = "r.jsonl"\noutput = "out"\n[model]\nname = "n"\nbase = "base"'
    path.write_text(text, "utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_recipe(path)
    path.write_text(text, "utf-8-sig")
    assert read_recipe(path).model.base == str((tmp_path / "base").resolve())
    path.write_text(text.replace('"out"', r'"out\new"'))
    with pytest.raises(InputError, match="single quotes"):
        read_recipe(path)


def test_a_run_that_runs_out_of_memory_continues_with_a_smaller_micro_batch(recipe, feedback, monkeypatch):
    compute_loss = training.StudentTrainer.compute_loss

    def run_out(trainer, model, inputs, **options):
        if trainer.state.global_step == 1 and len(inputs["records"]) > 1:
            raise torch.OutOfMemoryError
        return compute_loss(trainer, model, inputs, **options)

    monkeypatch.setattr(training.StudentTrainer, "compute_loss", run_out)
    with pytest.raises(Stopped, match="micro_batch"):
        train(recipe(epochs=1, save_every=1), Recorder())
    train(recipe(epochs=1, micro_batch=1), feedback)
    assert [step for step in feedback.steps if step[0] == "Training"] == [("Training", 2, 2)]


def test_the_best_checkpoint_wins_and_training_stops_early(recipe, feedback, monkeypatch):
    scores, weights = iter([0.1, 0.6, 0.3, 0.2]), []
    evaluate = training.StudentTrainer.evaluate

    def watch(trainer, *args, **kwargs):
        weights.append([p.detach().to("cpu", copy=True) for p in trainer.model.parameters() if p.requires_grad])
        return evaluate(trainer, *args, **kwargs)

    monkeypatch.setattr("egarsa.distill.trainer.qwk", lambda *_: next(scores))
    monkeypatch.setattr(training.StudentTrainer, "evaluate", watch)
    run = recipe(epochs=9, validate_every=1, patience=2)
    assert "0.60" in train(run, feedback).quality
    assert len(weights) == 4 and "stopped early" in " ".join(feedback.messages)
    saved = adapter(run.output).values()
    assert [all(any(torch.equal(w, s) for s in saved) for w in step) for step in weights] == [
        False,
        True,
        False,
        False,
    ]


def test_accumulation_and_the_vision_cache_do_not_change_the_gradient(recipe, device, feedback, tmp_path):
    runs = [recipe(output=f"m{size}", batch=8, micro_batch=size, epochs=1) for size in (8, 2)]
    runs[1].vision_cache = tmp_path / "cache"
    for run in runs:
        run.lora.dropout = 0
        train(run, feedback)
    at_once, accumulated = (history(run.output)["log"][0] for run in runs)
    for name in ("loss", "grad_norm", "risk_loss"):
        assert accumulated[name] == pytest.approx(at_once[name], rel=1e-4 if device == "cpu" else 1e-2)


def test_training_reads_the_same_prompt_and_logits_as_inference(qwen, feedback, tmp_path):
    auditor = open_auditor(ModelOptions(str(qwen), "cpu", dtype="float32"), feedback)
    records = read_records(write_corpus(tmp_path))[:3]
    loaded = auditor.loaded
    together = make_batch(records, loaded, VisionCache(tmp_path / "cache", loaded)).target_logits(loaded.model)
    for one, logits in zip(records, together, strict=True):
        seen = []
        hook = loaded.model.lm_head.register_forward_hook(lambda _, __, out, seen=seen: seen.append(out[0, -1]))
        auditor.audit([one.open_image(1024)], one.form)
        hook.remove()
        torch.testing.assert_close(logits[0], seen[0], atol=1e-4, rtol=1e-4)


def test_leaks_and_existing_folders_are_refused(recipe, feedback):
    run = recipe()
    run.output.mkdir()
    (run.output / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        train(run, feedback)
    write_jsonl(run.records, [record(0, split="train", location="A"), record(1, split="val", location="A")])
    with pytest.raises(InputError, match="location A is in train"):
        train(run, feedback)
    assert [path.name for path in run.output.iterdir()] == ["notes.txt"]
    (run.output / "checkpoints" / "yolo").mkdir(parents=True)
    with pytest.raises(InputError, match="would be deleted"):
        train(recipe(), feedback, overwrite=True)


@pytest.mark.skipif(sys.platform == "win32", reason="torchrun does not start under Wine")
def test_two_processes_share_a_run(qwen, tmp_path):
    write_corpus(tmp_path)
    (tmp_path / "two.toml").write_text(
        f'records = "records.jsonl"\noutput = "two"\ndevice = "cpu"\n[model]\nname = "two"\nbase = "{qwen}"\n'
        "[training]\nepochs = 1\nbatch = 4\n"
    )
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", "-m", "egarsa"]
    done = subprocess.run(
        [sys.executable, *launch, "train", tmp_path / "two.toml"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    # Three validation records and random weights are no better than chance.
    assert done.returncode == 1 and done.stderr.count("no better than chance") == 1, done.stderr
    # Eight records in batches of four: one process alone, at two records a step, would take four.
    assert history(tmp_path / "two")["best_step"] == 2


def test_a_recipe_continues_an_adapter(qwen_adapter, device, tmp_path, feedback):
    recipe = read_recipe(ROOT / "training" / "continue.toml")
    recipe.records, recipe.output, recipe.device = write_corpus(tmp_path), tmp_path / "next", device
    recipe.model.continue_from = str(qwen_adapter)
    recipe.training = recipe.training.model_copy(update={"batch": 4, "epochs": 1})
    profile = train(recipe, feedback)
    before, after = adapter(qwen_adapter), adapter(recipe.output)
    assert 0 < max((after[name] - weight).abs().max() for name, weight in before.items()) < 1e-3
    assert "no test figure" in profile.quality and profile.at_chance
    assert open_auditor(ModelOptions(str(recipe.output), "cpu", allow_chance_level=True), feedback)
    recipe.model.continue_from = str(recipe.output)
    profile.instructions[Form.SINGLE_HAZARD] = "Name one."
    profile.save(recipe.output)
    later = recipe.model_copy(update={"output": tmp_path / "later"}, deep=True)
    later.model.instructions = {Form.FULL: "Audit."}
    assert train(later, feedback).instructions == {"full": "Audit.", "single_hazard": "Name one."}
    with pytest.raises(InputError, match="Choose another folder"):
        train(recipe, feedback, overwrite=True)
