"""The weights that answer are those that the results name."""

import gc
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from egarsa.errors import Cancelled, InputError
from egarsa.feedback import Feedback
from egarsa.model.factory import open_auditor
from egarsa.model.files import CHECKSUMS_FILE, content_digest
from egarsa.model.hub import resolve_profile
from egarsa.model.local.folders import copy_model
from egarsa.model.local.quantised import kept_folders
from egarsa.model.options import ModelOptions
from tests.support.samples import noise
from tests.support.tiny_qwen import save_adapter


def logits(options, feedback):
    return open_auditor(options, feedback).audit([noise(0)])[0].risk_logits


def zero_a_page(path):
    with path.open("rb+") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4096))


@pytest.mark.parametrize(
    ("precision", "pattern", "damage"),
    [
        ("nf4", "base/*.safetensors", zero_a_page),
        ("full", "base/*.safetensors", zero_a_page),
        ("nf4", "adapter/*.safetensors", zero_a_page),
        ("nf4", "base/tokenizer.json", lambda path: path.unlink()),
        ("nf4", "base/egarsa-origin.json", lambda path: path.write_bytes(b"")),
    ],
)
def test_a_copy_that_was_damaged_on_its_way_is_refused(qwen_adapter, tmp_path, feedback, precision, pattern, damage):
    copy_model(resolve_profile(str(qwen_adapter)), tmp_path / "copy", precision, feedback)
    options, path = ModelOptions(str(tmp_path / "copy"), "cpu"), next((tmp_path / "copy").glob(pattern))
    open_auditor(options, feedback)
    damage(path)
    with pytest.raises(InputError, match=f"{path.name} is missing or damaged. Copy the model again"):
        open_auditor(options, feedback)


def test_a_copy_that_was_changed_on_purpose_runs_without_its_checksums(qwen, tmp_path, feedback):
    copy_model(resolve_profile(str(qwen)), tmp_path / "copy", None, feedback)
    zero_a_page(tmp_path / "copy/base/model.safetensors")
    (tmp_path / "copy/base" / CHECKSUMS_FILE).unlink()
    assert open_auditor(ModelOptions(str(tmp_path / "copy"), "cpu"), feedback).provenance.weights != content_digest(
        qwen, Feedback()
    )


def test_damaged_nf4_weights_in_the_cache_are_refused_and_can_be_made_again(qwen, feedback):
    options = ModelOptions(str(qwen), "cpu", precision="nf4", dtype="float32")
    before = logits(options, feedback)
    (folder,) = kept_folders()
    # Windows would not let a mapped file be changed or deleted.
    gc.collect()
    zero_a_page(next(folder.glob("*.safetensors")))
    with pytest.raises(InputError, match="Delete its folder"):
        open_auditor(options, feedback)
    shutil.rmtree(folder)
    assert logits(options, feedback) == pytest.approx(before, abs=1e-4)


def test_weights_left_over_from_an_earlier_save_are_not_quantised(qwen, tmp_path, feedback):
    base = shutil.copytree(qwen, tmp_path / "base")
    save_file({k: -v for k, v in load_file(qwen / "model.safetensors").items()}, base / "model_old.safetensors")
    clean, untidy = (ModelOptions(str(own), "cpu", precision="nf4", dtype="float32") for own in (qwen, base))
    assert logits(untidy, feedback) == pytest.approx(logits(clean, feedback), abs=1e-4)


def test_pickled_weights_are_part_of_a_models_identity_where_they_are_loaded(qwen, tmp_path):
    base, weights = shutil.copytree(qwen, tmp_path / "base"), load_file(qwen / "model.safetensors")
    torch.save(weights, base / "pytorch_model.bin")
    assert content_digest(base, Feedback()) == content_digest(qwen, Feedback())
    (base / "model.safetensors").unlink()
    first = content_digest(base, Feedback())
    torch.save({k: -v for k, v in weights.items()}, base / "pytorch_model.bin")
    assert content_digest(base, Feedback()) != first


def test_an_adapter_shares_the_bases_cached_features_only_if_it_leaves_the_tower_alone(qwen, tmp_path, feedback):
    changes = [{}, {"layers": ["q_proj", "qkv"]}, {"modules_to_save": ["merger"]}]
    adapters = [save_adapter(qwen, tmp_path / str(number), **own) for number, own in enumerate(changes)]
    base, *keys = (open_auditor(ModelOptions(str(own), "cpu"), feedback).loaded.vision_key for own in (qwen, *adapters))
    assert [key == base for key in keys] == [True, False, False]


@pytest.mark.parametrize("precisions", [("nf4", "full"), ("full", "nf4")])
def test_one_model_copied_over_another_is_refused(qwen, tmp_path, feedback, precisions):
    for precision in precisions:
        copy_model(resolve_profile(str(qwen)), tmp_path / precision, precision, feedback)
        shutil.copytree(tmp_path / precision, tmp_path / "site", dirs_exist_ok=True)
    with pytest.raises(InputError, match="files of two models"):
        open_auditor(ModelOptions(str(tmp_path / "site"), "cpu", precision="nf4"), feedback)


def test_what_macos_adds_to_a_copy_does_not_make_it_another_model(qwen, tmp_path, feedback):
    copy_model(resolve_profile(str(qwen)), tmp_path / "copy", None, feedback)
    (tmp_path / "copy/base/._config.json").write_bytes(bytes(4096))
    assert content_digest(tmp_path / "copy/base", Feedback()) == content_digest(qwen, Feedback())


@pytest.mark.parametrize(("measured", "copied"), [("full", "nf4"), ("nf4", "nf4"), ("nf4", "full")])
def test_a_copy_says_if_its_quality_was_measured_without_nf4(qwen, tmp_path, feedback, measured, copied):
    profile = resolve_profile(str(qwen)).model_copy(update={"precision": measured, "quality": "QWK 0.9."})
    copy_model(profile, tmp_path / "copy", copied, feedback)
    assert ("before it was quantised" in resolve_profile(str(tmp_path / "copy")).quality) == (measured == "full")


def test_a_cancelled_copy_can_be_repeated(qwen, tmp_path, feedback):
    cancelling = Feedback()
    cancelling.progress = lambda stage, *_: stage.startswith("Copying") and cancelling.cancelled.set()
    with pytest.raises(Cancelled):
        copy_model(resolve_profile(str(qwen)), tmp_path / "copy", None, cancelling)
    copy_model(resolve_profile(str(qwen)), tmp_path / "copy", None, feedback)
    assert content_digest(tmp_path / "copy/base", Feedback()) == content_digest(qwen, Feedback())
