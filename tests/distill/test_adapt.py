"""A head earns its use, or is refused."""

import json
from math import log

import numpy as np
import pytest
from PIL import Image

from egarsa import pipeline
from egarsa.audit.answer import Answer
from egarsa.audit.schema import Form
from egarsa.audit.vocabulary import LEVELS
from egarsa.dataset.records import read_records
from egarsa.distill.adapt import adapt, baseline
from egarsa.errors import InputError
from egarsa.evaluation.head_fitting import Example, fit_head
from egarsa.feedback import Feedback
from egarsa.model.factory import open_auditor
from egarsa.model.local.auditor import LocalAuditor
from tests.support.samples import audit_json, noise, record, write_jsonl, write_roads
from tests.support.site import egarsa, read_layer, reviewed_by_the_shoulder


def examples(seed, shuffled):
    chance = np.random.default_rng(seed)
    places = np.arange(200) // 10
    hidden = chance.normal(size=200) + chance.normal(size=20)[places]
    inputs = (
        chance.normal(size=(200, 60)) + chance.normal(size=(20, 60))[places] + np.outer(hidden, chance.normal(size=60))
    )
    levels = np.searchsorted([-0.7, 0.5], chance.permutation(hidden) if shuffled else hidden)
    return [Example(str(n), str(places[n]), inputs[n].tolist(), LEVELS[levels[n]], LEVELS[2]) for n in range(200)]


def replayed(self, jobs, form=Form.FULL):
    return ([(key, Answer.read(audit_json(), form, (0, 0, 2)))] for key, _ in filter(None, jobs))


def test_a_signal_is_learned_and_shuffled_labels_are_refused():
    assert fit_head(examples(0, shuffled=False)).after.low > 0.6
    assert sum(fit_head(examples(seed, shuffled=True)).is_better for seed in range(20)) <= 1


def test_a_head_on_a_server_rates_the_risk_and_keeps_the_models_answer(site):
    """The model always says High, and is a little surer where that is true."""
    rows = [record(n, LEVELS[n % 3], location=str(n // 6), split="test" if n >= 48 else "train") for n in range(60)]
    for n in range(60):
        noise(n, (64 + n % 3, 64)).save(site.folder / f"{n}.png")
    chances = {64: 0.6, 65: 0.75, 66: 0.9}
    site.server.auditor = lambda image: (
        audit_json(),
        {"High": log(high := chances.get(image.width, 0.6)), "Low": log(1 - high)},
    )
    served, folder = ["--server", site.server.url, "--model", "student"], site.folder / "ours"
    done = egarsa("adapt", write_jsonl(site.folder / "r.jsonl", rows), "-o", folder, *served)
    assert done.returncode == 0 and "On 12 test records" in done.stdout, done.stderr
    site.photo(25, image=noise(1, (64, 64))), site.photo(75, image=noise(2, (66, 64)))
    site.audit(model=pipeline.ModelOptions("student", server=site.server.url, profile=str(folder)))
    assert [(f["risk"], f["own_risk"], f["h_markings"]) for f in site.rows("frames")[:2]] == [
        ("Low", "High", "High"),
        ("High", "High", "High"),
    ]
    assert "with the head" in site.column("runs", "quality")[0]
    site.server.auditor = lambda image: (audit_json(), None)
    assert egarsa("adapt", site.folder / "r.jsonl", "-o", site.folder / "none", *served).returncode == 1
    assert not (site.folder / "none").exists()


def test_failed_answers_are_no_gain_for_a_head(site):
    """The model is right wherever it answers, and all its failures are on High."""
    rows = [record(n, LEVELS[n % 3], location=str(n // 6), split="train") for n in range(90)]
    for n in range(90):
        noise(n, (64 + n % 3, 64 + (n % 6 == 2))).save(site.folder / f"{n}.png")
    site.server.auditor = lambda image: ("Sorry" if image.height == 65 else audit_json(LEVELS[image.width - 64]), None)
    served = ["--server", site.server.url, "--model", "student"]
    done = egarsa("adapt", write_jsonl(site.folder / "r.jsonl", rows), "-o", site.folder / "ours", *served)
    assert done.returncode == 1 and "15 of 90 records got no valid answer" in done.stderr
    assert "QWK is 1.000 [1.000, 1.000] for the model alone" in done.stderr


def test_an_audit_learns_from_its_reviews_and_can_go_back(tmp_path):
    path, frames = reviewed_by_the_shoulder(tmp_path)
    before, agreed = read_layer(path, "frames"), pipeline.summary(path).agreed
    assert pipeline.learn(path).examples == 179 and read_layer(path, "frames") == before
    assert egarsa("learn", path, "--apply").returncode == 0
    assert [frame["own_risk"] for frame in read_layer(path, "frames")] == [frame["model_risk"] for frame in before]
    assert pipeline.summary(path).agreed > agreed
    about = pipeline.export(path, tmp_path / "high.csv").about
    assert "fitted to 179 reviews" in about["Model"] and about["Measured quality"].startswith("Of the model alone")
    assert "fitted to 179 reviews" in str(pipeline.summary(path))
    pipeline.review(path, frames[20]["frame_id"], "High")
    assert pipeline.summary(path).sampled == 21
    with pytest.raises(InputError, match="only 0 of the 200 may be used"):
        pipeline.learn(path)
    pipeline.undo_review(path, frames[20]["frame_id"])
    pipeline.unlearn(path)
    assert read_layer(path, "frames") == before


def test_a_head_on_the_image_features_of_a_qwen_in_nf4(qwen, tmp_path, monkeypatch):
    """The answers all say High, but random weights' features still tell a dark photo from a bright one."""
    monkeypatch.setattr(LocalAuditor, "stream", replayed)
    for n in range(48):
        Image.blend(noise(n, (64, 64)), Image.new("RGB", (64, 64), (120 * (n % 3),) * 3), 0.8).save(
            tmp_path / f"{n}.png"
        )
    rows = [record(n, LEVELS[n % 3], location=str(n // 6), split="test" if n >= 36 else "train") for n in range(48)]
    options = pipeline.ModelOptions(str(qwen), device="cpu", precision="nf4", image_size=64)
    quality = adapt(write_jsonl(tmp_path / "r.jsonl", rows), tmp_path / "ours", options, Feedback())
    head = json.loads((tmp_path / "ours" / "profile.json").read_text("utf-8"))["head"]
    assert float(quality.split("test records, QWK is ")[1][:5]) > 0.7 and len(head["learned_from"]) == 36
    auditor = open_auditor(pipeline.ModelOptions(str(tmp_path / "ours"), device="cpu"), Feedback())
    assert auditor.provenance.precision.startswith("nf4") and auditor.head.needs_features


def test_an_audit_learns_from_its_photos_and_rates_new_frames_alike(site, qwen, monkeypatch):
    """The answers are replayed, and all say High. Only the features tell the dark photos, which reviewers call Low."""

    def add_photo(n):
        site.photo(125 + 250 * n, image=Image.blend(noise(n), Image.new("RGB", (96, 64), (240 * (n % 2),) * 3), 0.6))

    def risks():
        return [frame["model_risk"] for frame in site.rows("frames") if frame["model_risk"]]

    monkeypatch.setattr(LocalAuditor, "stream", replayed)
    write_roads(site.roads, [(0, 0), (18_000, 0)])
    for n in range(70):
        add_photo(n)
    model = pipeline.ModelOptions(str(qwen), device="cpu", image_size=64, precision="full")
    site.audit(model=model, spacing_m=250, segment_m=250)
    rows = [f"{id},{('Low', 'High')[n % 2]}\n" for n, id in enumerate(site.column("frames", "frame_id")[:60])]
    (site.folder / "reviews.csv").write_text("frame_id,verdict\n" + "".join(rows))
    pipeline.import_verdicts(site.output, site.folder / "reviews.csv")

    assert not pipeline.learn(site.output, apply=True).is_better and risks() == ["High"] * 70
    assert pipeline.learn(site.output, True, pipeline.ModelOptions(str(qwen), "cpu")).is_better
    worst = {stretch["frame_id"] for stretch in site.rows("stretches") if stretch["priority"] <= 2}
    assert worst and worst <= set(site.column("photos", "frame_id"))
    add_photo(70), add_photo(71)
    site.audit(model=model, spacing_m=250, segment_m=250)
    assert risks()[60:] == ["Low", "High"] * 6
    (site.photos / "125_0.jpg").unlink()
    with pytest.raises(InputError, match="Relink the photos"):
        pipeline.learn(site.output, True, model)
    pipeline.unlearn(site.output)
    assert risks() == ["High"] * 72


def test_the_baseline_of_a_training_run_is_measured_on_its_validation_records(qwen, tmp_path):
    for n in range(48):
        brightness = 120 * (n % 3 if n < 36 else 2 - n % 3)
        Image.blend(noise(n, (64, 64)), Image.new("RGB", (64, 64), (brightness,) * 3), 0.8).save(tmp_path / f"{n}.png")
    rows = [record(n, LEVELS[n % 3], location=str(n // 6)) for n in range(48)]
    records = read_records(write_jsonl(tmp_path / "r.jsonl", rows))
    auditor = open_auditor(pipeline.ModelOptions(str(qwen), device="cpu", image_size=64), Feedback())
    # The last twelve are lit the other way round, so a head that learned from the others must get them wrong.
    assert baseline(records[:36], records[36:], auditor).value < -0.7
    assert baseline(records[:12], records[36:], auditor) is None
