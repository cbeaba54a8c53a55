import pytest

from benchmarks import student_speed
from egarsa.errors import InputError
from egarsa.model.factory import open_auditor
from egarsa.model.hub import resolve_profile
from egarsa.model.local.folders import merge
from egarsa.model.options import ModelOptions
from tests.support.samples import noise


def test_a_merged_model_answers_as_its_adapter_did(qwen, qwen_adapter, tmp_path, feedback):
    merge(resolve_profile(str(qwen_adapter)), tmp_path, feedback)
    base, adapted, merged = (
        open_auditor(ModelOptions(str(m), "cpu", dtype="float32"), feedback).audit([noise(0)])[0]
        for m in (qwen, qwen_adapter, tmp_path)
    )
    assert merged.risk_logits == pytest.approx(adapted.risk_logits, abs=1e-4) != base.risk_logits
    assert not list(tmp_path.glob("adapter*"))
    with pytest.raises(InputError, match="not empty"):
        merge(resolve_profile(str(qwen_adapter)), tmp_path, feedback)


def test_the_students_benchmark_runs_at_its_tiny_size(tmp_path):
    figures, _ = student_speed.measure(tmp_path, "tiny", "cpu", frames=2)
    assert figures["answer_tokens"] > 250 and figures["prompt_tokens"] > 600 and "nf4" in figures["precision"]
