import pytest

from benchmarks import gpu_speed, random_qwen
from egarsa.errors import InputError
from egarsa.model.auditor import ModelOptions, open_auditor
from egarsa.model.hub import resolve_profile
from egarsa.model.loading import load_model, measure, skeleton
from egarsa.model.merging import merge
from egarsa.model.profile import find_profile
from tests.support.samples import noise


def test_a_merged_model_answers_as_its_adapter_did(qwen, qwen_adapter, tmp_path, feedback):
    merge(resolve_profile(str(qwen_adapter)), tmp_path, feedback)
    base, adapted, merged = (
        open_auditor(ModelOptions(str(m), "cpu"), feedback).audit([noise(0)])[0] for m in (qwen, qwen_adapter, tmp_path)
    )
    assert merged.risk_logits == pytest.approx(adapted.risk_logits, abs=1e-4) != base.risk_logits
    assert not list(tmp_path.glob("adapter*"))
    with pytest.raises(InputError, match="not empty"):
        merge(resolve_profile(str(qwen_adapter)), tmp_path, feedback)


def test_the_gpu_benchmark_has_the_default_models_size_and_runs_tiny(tmp_path, feedback, monkeypatch):
    random_qwen.save_model(tmp_path, "tiny")
    figures = gpu_speed.measure(load_model(resolve_profile(str(tmp_path)), "cpu", feedback), frames=2)
    assert figures["weights"] == "random" and figures["ours"]["tokens_a_frame"] > 250 and "nf4" in figures["precision"]

    monkeypatch.setattr(random_qwen, "_filled", lambda outlines: {})
    random_qwen.save_model(tmp_path, "8b")
    ours, real = measure(skeleton(find_profile(str(tmp_path)), tmp_path)), find_profile("eg-arsa").size
    assert ours.quantisable == real.quantisable and ours.weights == pytest.approx(real.weights, rel=0.001)
