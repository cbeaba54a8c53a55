from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from egarsa.audit.schema import Form
from egarsa.errors import Cancelled, Stopped
from egarsa.model.factory import open_auditor
from egarsa.model.local import drafts, model_runner
from egarsa.model.local.generate import SequenceProcessor
from egarsa.model.local.prompting import risk_tokens
from egarsa.model.local.sequence import Sequence
from egarsa.model.options import ModelOptions
from tests.support.samples import SMOLVLM, Recorder, audit_json, noise


@pytest.fixture
def tiny(qwen, feedback):
    return open_auditor(ModelOptions(str(qwen), "cpu", dtype="float32"), feedback)


@pytest.fixture(scope="module")
def smol():
    return open_auditor(ModelOptions(SMOLVLM, "cpu", dtype="float32"), Recorder())


def replay(auditor, text, then="", constrained=True, steps=1024):
    """Decodes with logits that want `text`, then `then` for ever. The three levels get 1, 2 and 3 besides."""
    tokenizer = auditor.loaded.processor.tokenizer
    sequence = Sequence(replace(auditor.grammar(Form.FULL), constrained=constrained))
    decoder = SequenceProcessor([sequence], Recorder())
    wanted = tokenizer.encode(text + then * steps, add_special_tokens=False)[:steps]
    for token in wanted:
        logits = torch.zeros(1, len(tokenizer))
        logits[0, tokenizer.convert_tokens_to_ids(["Low", "Med", "High"])] = torch.tensor([1.0, 2, 3])
        logits[0, token] += 10
        decoder(None, logits)
    return sequence.answer()


def test_a_split_level_is_read_at_its_first_token(smol):
    tokenizer = smol.loaded.processor.tokenizer
    assert tokenizer.convert_ids_to_tokens(risk_tokens(tokenizer, '"overall_risk_level": "')) == ["Low", "Med", "High"]
    decoy = (
        audit_json("Medium")
        .replace('"severity": "Medium"', '"severity": "Low"')
        .replace("A rural road.", r"\"overall_risk_level\": \"High")
    )
    assert replay(smol, decoy).risk_logits == (1, 12, 3)


@given(
    indent=st.sampled_from([None, 1, 2, 4, "\t"]),
    separators=st.sampled_from([(",", ":"), (", ", ": "), (" ,", " : ")]),
    lead=st.sampled_from(["", " ", "\n"]),
    ensure_ascii=st.booleans(),
)
def test_the_grammar_does_not_steer_any_layout(smol, lead, **layout):
    text = lead + audit_json("High", ["drainage", "intersection"], "Widen by 1 m – “now”.\nঢাকা / x", **layout)
    answer = replay(smol, text)
    assert (answer.text, answer.overruled, answer.risk_logits) == (text, 0, (1, 2, 13))


def test_loops_are_bounded_and_overruling_is_counted(smol):
    in_string = replay(smol, '{"location_description": "', " road", steps=200)
    assert 0 < in_string.text.split('"')[3].count(" road") <= 100 and in_string.overruled
    assert "\n" * 41 not in replay(smol, "{", "\n", steps=60).text
    assert replay(smol, audit_json(categories=["drainage"] * 13)).text.count("hazard_name") == 12


def test_a_cut_off_answer_fails_even_with_its_risk_known(smol):
    answer = replay(smol, audit_json("Low")[:-10])
    assert answer.audit is None and "cut off" in answer.fault


def test_unconstrained_decoding_stops_when_the_json_closes(smol):
    answer = replay(smol, "```json\n" + audit_json("Low", advice="a } b"), " and more", constrained=False, steps=150)
    assert answer.audit and answer.text.endswith('b"}') and answer.risk_logits == (11, 2, 3)


def test_the_same_frame_gives_the_same_audit_alone_and_in_a_mixed_batch(tiny):
    images = [noise(0, (64, 64)), noise(1, (320, 96)), noise(2, (128, 224)), noise(0, (64, 64))]
    together = tiny.audit(images)
    assert together[0].text == together[3].text
    assert together[0].risk_logits != pytest.approx(together[1].risk_logits, abs=1e-3)
    for image, answer in zip(images[:3], together, strict=False):
        (alone,) = tiny.audit([image])
        assert alone.audit and alone.text == answer.text
        assert alone.risk_logits == pytest.approx(answer.risk_logits, abs=1e-4)


def test_our_loop_writes_what_generate_writes_as_rows_come_and_go(qwen, qwen_adapter, feedback):
    """Images of mixed shapes, so that each row has its own 3-D positions."""
    images = [noise(seed, (64 + 96 * (seed % 3), 64 + 128 * (seed % 2))) for seed in range(7)]
    for model, options in ((qwen, {"constrained": False}), (qwen, {}), (qwen_adapter, {"precision": "nf4"})):
        auditor = open_auditor(ModelOptions(str(model), "cpu", dtype="float32", batch_size=3, **options), feedback)
        some = images if options == {} else images[:2]
        widths = []
        auditor.loaded.model.lm_head.register_forward_hook(
            lambda _, __, output, seen=widths: seen.append(output.shape[1])
        )
        ours = auditor.audit(some)
        assert max(widths) > len(some)
        for image, answer in zip(some, ours, strict=True):
            (theirs,) = auditor.generate([image])
            assert (answer.text, answer.tokens, answer.overruled) == (theirs.text, theirs.tokens, theirs.overruled)
            assert answer.risk_logits == (theirs.risk_logits and pytest.approx(theirs.risk_logits, abs=1e-3))


def test_our_loop_writes_what_generate_writes_on_smolvlm(smol):
    images = [noise(0, (200, 100)), noise(1), noise(0, (200, 100))]
    smol.batch_size, widths = 2, []
    with smol.loaded.model.lm_head.register_forward_hook(lambda _, __, output: widths.append(output.shape[1])):
        ours = smol.audit(images, Form.SINGLE_HAZARD)
    assert max(widths) > 2, "no draft was checked, so `generate` is compared with itself"
    theirs = smol.generate(images[:2], Form.SINGLE_HAZARD)
    assert [answer.text for answer in ours] == [answer.text for answer in (*theirs, theirs[0])]
    assert ours[2].risk_logits == pytest.approx(theirs[0].risk_logits, abs=1e-3)


def test_another_architecture_goes_through_generate(tiny, monkeypatch):
    images = [noise(0), noise(1)]
    ours = tiny.audit(images)
    monkeypatch.setattr(model_runner, "ARCHITECTURES", ())
    monkeypatch.setattr(model_runner.ModelRunner, "decode", None)
    assert [answer.text for answer in tiny.audit(images)] == [answer.text for answer in ours]


def test_drafts_repeat_what_they_saw_and_forget_in_time(monkeypatch):
    monkeypatch.setattr(drafts, "CAPACITY", 200)
    known = drafts.Drafter()
    known.learn([1, 2, 3, 4, 5], 0)
    assert [token for token, _ in known.guess([1, 2])] == [3, 4, 5] and not known.guess([9])
    for start in range(10, 5000, 10):
        known.learn(range(start, start + 10), 0)
    assert len(known.recent) + len(known.older) < 500 and not known.guess([1, 2])


@pytest.mark.parametrize(("fixed_s", "length"), [(1.0, 5), (0.001, 0)])
def test_drafts_are_as_long_as_the_measured_costs_repay(fixed_s, length):
    drafter = drafts.Drafter()
    drafter.learn([1, 2, 3, 4, 5, 6, 7], 0)
    for tokens in range(1, 20):
        drafter.costs.record(tokens, fixed_s + 0.01 * tokens)
    assert drafter.propose([[1, 2], *[[9]] * 9]) == [[3, 4, 5, 6, 7][:length], *[[]] * 9]


def test_risk_logits_are_the_models_raw_ones(tiny):
    raw = []
    tiny.loaded.model.lm_head.register_forward_hook(lambda _, __, output: raw.extend(output[0]))
    (answer,) = tiny.audit([noise(0)])
    levels = risk_tokens(tiny.loaded.processor.tokenizer, '"overall_risk_level": "')
    assert answer.risk_logits in [tuple(step[levels].tolist()) for step in raw]


def test_nan_logits_fail_that_frame_alone(tiny):
    def spoil(_, __, output):
        if output.shape[1] == 2 and not spoilt:
            spoilt.append(output[0, 0].fill_(torch.nan))

    spoilt = []

    tiny.loaded.model.lm_head.register_forward_hook(spoil)
    spoiled, sound = tiny.audit([noise(0), noise(1)])
    assert spoiled.audit is None and "not numbers" in spoiled.fault and sound.audit


def test_a_phone_photo_is_capped_at_the_profiles_size(tiny):
    patches = []
    tiny.loaded.model.model.visual.patch_embed.register_forward_hook(lambda _, __, output: patches.append(len(output)))
    tiny.audit([noise(0, (4000, 3000))], Form.SINGLE_HAZARD)
    assert patches == [1024 * 768 // 16**2]


def test_out_of_memory_halves_the_batch(tiny):
    room, tiny.batch_size = 2, 8

    def run_out(_, __, named):
        if len(named["spans"]) > room:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")

    tiny.loaded.model.get_decoder().register_forward_pre_hook(run_out, with_kwargs=True)
    assert len(tiny.audit([noise(seed) for seed in range(5)], Form.SINGLE_HAZARD)) == 5 and tiny.batch_size == 2
    room = 0
    with pytest.raises(Stopped, match="single frame"):
        tiny.audit([noise(0)])


def test_cached_vision_gives_the_same_answers(tiny, qwen, feedback, tmp_path):
    cached = open_auditor(ModelOptions(str(qwen), "cpu", dtype="float32", vision_cache=tmp_path), feedback)
    images = [noise(0, (64, 64)), noise(1, (160, 96))]
    assert [a.risk_logits for a in cached.audit(images)] == [
        pytest.approx(a.risk_logits, abs=1e-4) for a in tiny.audit(images)
    ]
    assert len(list(tmp_path.rglob("*.pt"))) == 2


def test_a_cancel_interrupts_decoding(tiny, feedback):
    feedback.cancelled.set()
    with pytest.raises(Cancelled):
        tiny.audit([noise(0)])


def test_an_untrained_model_is_recorded_as_unmeasured(smol):
    assert smol.provenance.model == SMOLVLM and "unmeasured" in smol.provenance.notice
    assert len(smol.provenance.revision) == 40


def test_no_more_sequences_run_than_the_kv_cache_holds(tiny):
    loaded, running = tiny.loaded, []
    prompt = tiny.inputs([noise(0)], Form.SINGLE_HAZARD)["input_ids"].shape[1]
    room = loaded.memory.weights + loaded.memory.working + 3.5 * (prompt + 1024) * loaded.memory.kv_per_token
    loaded.machine = replace(loaded.machine, free_ram=room)
    loaded.model.get_decoder().register_forward_pre_hook(
        lambda _, __, named: running.append(len(named["spans"])), with_kwargs=True
    )
    assert all(answer.audit for answer in tiny.audit([noise(seed) for seed in range(6)], Form.SINGLE_HAZARD))
    assert max(running) == 3


@pytest.mark.parametrize("precision", ["full", "nf4"])
def test_bf16_gives_the_logits_of_fp32_within_its_rounding(qwen_adapter, feedback, precision):
    def first_logits(dtype):
        auditor = open_auditor(ModelOptions(str(qwen_adapter), "cpu", precision=precision, dtype=dtype), feedback)
        runner = model_runner.ModelRunner(auditor.loaded.model, auditor.loaded.machine)
        context, prefilled = runner.prefill(auditor.inputs([noise(0, (160, 96))], Form.FULL), 2000)
        return torch.cat([prefilled, runner.decode([(context, 0, [5, 6, 7])])]).float()

    exact, rounded = first_logits("float32"), first_logits("bfloat16")
    assert (exact - rounded).norm() < 0.03 * exact.norm()
