"""A head earns its use, or is refused."""

import json
from math import log

import numpy as np
from PIL import Image

from district.results_file import simulate
from egarsa import pipeline
from egarsa.audit.vocabulary import LEVELS
from egarsa.distill.adapt import adapt
from egarsa.evaluation.head_fitting import Example, fit_head
from egarsa.feedback import Feedback
from egarsa.model.factory import open_auditor
from tests.support.samples import audit_json, noise, record, write_jsonl
from tests.support.site import egarsa, read_layer


def examples(seed, shuffled):
    chance = np.random.default_rng(seed)
    places = np.arange(200) // 10
    hidden = chance.normal(size=200) + chance.normal(size=20)[places]
    inputs = (
        chance.normal(size=(200, 60)) + chance.normal(size=(20, 60))[places] + np.outer(hidden, chance.normal(size=60))
    )
    levels = np.searchsorted([-0.7, 0.5], chance.permutation(hidden) if shuffled else hidden)
    return [Example(str(n), str(places[n]), inputs[n].tolist(), LEVELS[levels[n]], LEVELS[2]) for n in range(200)]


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


def test_an_audit_learns_from_its_reviews_and_can_go_back(tmp_path):
    """These reviewers rate by the shoulder, which the model sees and does not weigh."""
    path = tmp_path / "audit.gpkg"
    simulate(path, km=20, gaps=0)
    frames = sorted(read_layer(path, "frames"), key=lambda frame: frame["frame_id"])
    reviewed = frames[:20] + frames[21:200]
    rows = "".join(f"{f['frame_id']},{'High' if f['h_shoulder'] == 'High' else 'Medium'}\n" for f in reviewed)
    (tmp_path / "reviews.csv").write_text(f"frame_id,verdict\n{rows}")
    pipeline.import_verdicts(path, tmp_path / "reviews.csv")
    before, agreed = read_layer(path, "frames"), pipeline.summary(path).agreed
    assert pipeline.learn(path).examples == 179 and read_layer(path, "frames") == before
    assert egarsa("learn", path, "--apply").returncode == 0
    assert [frame["own_risk"] for frame in read_layer(path, "frames")] == [frame["model_risk"] for frame in before]
    assert pipeline.summary(path).agreed > agreed
    pipeline.review(path, frames[20]["frame_id"], "High")
    assert pipeline.summary(path).sampled == 21
    pipeline.undo_review(path, frames[20]["frame_id"])
    pipeline.unlearn(path)
    assert read_layer(path, "frames") == before


def test_a_head_on_the_image_features_of_a_qwen_in_nf4(qwen, tmp_path, monkeypatch):
    """Random weights answer nonsense, but their features still tell a dark photo from a bright one."""
    monkeypatch.setattr("egarsa.model.local.sequence.MAX_NEW_TOKENS", 4)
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
