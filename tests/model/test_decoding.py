from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import replay as replay_module
from egarsa.audit.schema import Form
from egarsa.errors import Cancelled, Stopped
from egarsa.model.adapted import with_inputs
from egarsa.model.factory import open_auditor
from egarsa.model.local import drafts, model_runner, scheduler
from egarsa.model.local.generate import SequenceProcessor
from egarsa.model.local.hardware import inspect_machine
from egarsa.model.local.loader import load_model
from egarsa.model.local.memory import MemoryNeeds
from egarsa.model.local.prompting import risk_tokens
from egarsa.model.local.sequence import Sequence
from egarsa.model.options import ModelOptions
from tests.support.samples import SMOLVLM, Recorder, audit_json, noise


@pytest.fixture
def tiny(qwen, device, feedback):
    return open_auditor(ModelOptions(str(qwen), device, dtype="float32"), feedback)


@pytest.fixture
def steps(monkeypatch):
    """The feeds of every decode step."""
    seen, decode = [], model_runner.ModelRunner.decode
    monkeypatch.setattr(
        model_runner.ModelRunner, "decode", lambda runner, feeds: seen.append(feeds) or decode(runner, feeds)
    )
    return seen


@pytest.fixture(scope="module")
def smol(device):
    return open_auditor(ModelOptions(SMOLVLM, device, dtype="float32"), Recorder())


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


def test_our_loop_writes_what_generate_writes_as_rows_come_and_go(qwen, qwen_adapter, device, feedback):
    """Images of mixed shapes, so that each row has its own 3-D positions."""
    images = [noise(seed, (64 + 96 * (seed % 3), 64 + 128 * (seed % 2))) for seed in range(7)]
    for model, options in ((qwen, {"constrained": False}), (qwen, {}), (qwen_adapter, {"precision": "nf4"})):
        auditor = open_auditor(ModelOptions(str(model), device, dtype="float32", batch_size=3, **options), feedback)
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


def test_out_of_memory_halves_the_batch(tiny, monkeypatch):
    room, tiny.batch_size = 2, 8

    decode = model_runner.ModelRunner.decode

    def run_out(runner, feeds):
        if len(feeds) > room:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")
        return decode(runner, feeds)

    monkeypatch.setattr(model_runner.ModelRunner, "decode", run_out)
    assert len(tiny.audit([noise(seed) for seed in range(5)], Form.SINGLE_HAZARD)) == 5 and tiny.batch_size == 2
    room = 0
    with pytest.raises(Stopped, match=r"single frame.*GPU"):
        tiny.audit([noise(0)])


def test_memory_that_runs_out_in_a_frames_features_stops_the_run_and_skips_no_frame(tiny, monkeypatch):
    def features(image):
        if image is images[2]:
            raise RuntimeError("DefaultCPUAllocator: not enough memory")
        return []

    images = [noise(seed) for seed in range(4)]
    monkeypatch.setattr(tiny, "features", features)
    with pytest.raises(Stopped, match=r"free RAM\. Close other programs"):
        list(with_inputs(tiny, enumerate(images), Form.SINGLE_HAZARD, features=True))


def test_cached_vision_gives_the_same_answers(tiny, qwen, device, feedback, tmp_path):
    cached = open_auditor(ModelOptions(str(qwen), device, dtype="float32", vision_cache=tmp_path), feedback)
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


def limit_cache(auditor, tokens):
    loaded = auditor.loaded
    room = loaded.memory.weights + loaded.memory.working + tokens * loaded.memory.kv_per_token
    loaded.memory = replace(loaded.memory, weights=loaded.memory.weights + loaded.machine.usable_bytes - room)


def test_no_more_sequences_run_than_the_kv_cache_holds(tiny, steps):
    prompt = tiny.inputs([noise(0)], Form.SINGLE_HAZARD)["input_ids"].shape[1]
    limit_cache(tiny, 4.5 * (prompt + tiny.loaded.memory.answer_slots(tiny.loaded.machine, 9000)))
    assert all(answer.audit for answer in tiny.audit([noise(seed) for seed in range(6)], Form.SINGLE_HAZARD))
    assert max(map(len, steps)) == 4


def test_answers_that_outgrow_their_slots_wait_for_room_and_stay_the_same(tiny, steps, monkeypatch):
    images = [noise(seed, (64 + 96 * (seed % 3), 64)) for seed in range(6)]
    roomy, tiny.idle_runner = tiny.audit(images), None
    monkeypatch.setattr(MemoryNeeds, "answer_slots", lambda *_: 40)
    limit_cache(tiny, 1.3 * tiny.loaded.memory.longest_sequence)
    steps.clear()
    for cramped, answer in zip(tiny.audit(images), roomy, strict=True):
        assert cramped.text == answer.text and cramped.risk_logits == pytest.approx(answer.risk_logits, abs=1e-3)
    assert {len(context.slots) - context.prompt_length for feeds in steps for context, _, _ in feeds} == {40, 1024}
    for feeds in steps:
        slots = [slot for context, _, _ in feeds for slot in context.slots]
        assert len(slots) == len(set(slots))
        assert all(
            context.prompt_length + answered + len(fed) <= len(context.slots) for context, answered, fed in feeds
        )


def test_a_cache_with_room_gives_each_sequence_slots_for_the_longest_answer(tiny, steps, monkeypatch):
    monkeypatch.setattr(MemoryNeeds, "answer_slots", lambda *_: 40)
    tiny.audit([noise(0), noise(1)], Form.SINGLE_HAZARD)
    assert {len(context.slots) - context.prompt_length for feeds in steps for context, _, _ in feeds} == {1024}


def share_passes(auditor, monkeypatch):
    """Lets three prompts share a pass. Returns the number of prompts in each pass."""
    seen, prefill = [], model_runner.ModelRunner.prefill
    monkeypatch.setattr(auditor.loaded, "memory", replace(auditor.loaded.memory, prompts_a_pass=3))
    monkeypatch.setattr(
        model_runner.ModelRunner,
        "prefill",
        lambda runner, inputs, slots: seen.append(len(slots)) or prefill(runner, inputs, slots),
    )
    return seen


def assert_same(answers, expected):
    assert [answer.text for answer in answers] == [answer.text for answer in expected]
    assert [answer.risk_logits for answer in answers] == [pytest.approx(a.risk_logits, abs=1e-3) for a in expected]


@pytest.mark.parametrize("features", [False, True])
def test_prompts_that_share_a_pass_get_the_answers_that_they_get_alone(tiny, monkeypatch, features):
    """The first three have the same number of tokens, and each its own 3-D positions."""
    sizes = [(256, 64), (64, 256), (128, 128), (64, 64), (160, 96), (160, 96)]
    images = [noise(seed, size) for seed, size in enumerate(sizes)]
    alone, passes = tiny.audit(images), share_passes(tiny, monkeypatch)
    finished = with_inputs(tiny, enumerate(images), Form.FULL, features)
    together = {index: answer for batch in finished for index, answer, _ in batch}
    assert passes == [3, 1, 2]
    assert_same([together[index] for index in range(len(images))], alone)


def test_prompts_share_a_pass_on_smolvlm(smol, monkeypatch):
    images, smol.batch_size = [noise(0, (200, 100)), noise(1)], 2
    alone, passes = smol.audit(images, Form.SINGLE_HAZARD), share_passes(smol, monkeypatch)
    assert_same(smol.audit(images, Form.SINGLE_HAZARD), alone)
    assert passes == [2]


@pytest.mark.parametrize(("running_per_empty_place", "expected"), [(1, [3] * 4), (100, [3, 3] + [1] * 6)])
def test_a_large_batch_waits_until_several_frames_can_start(
    tiny, feedback, steps, monkeypatch, running_per_empty_place, expected
):
    """The replayed answers end one at a time."""
    monkeypatch.setattr(scheduler, "RUNNING_PER_EMPTY_PLACE", running_per_empty_place)
    monkeypatch.setattr(drafts.Drafter, "guess", lambda *_: [])
    monkeypatch.setattr(replay_module, "invented_audit", lambda seed: audit_json(advice="x" * (7 * seed % 23 + 1)))
    auditor = replay_module.ReplayAuditor(tiny.loaded, feedback, batch_size=6)
    passes = share_passes(auditor, monkeypatch)
    assert all(answer.audit for answer in auditor.audit([noise(0)] * 12))
    assert passes == expected and max(map(len, steps)) == 6


def test_a_prompt_longer_than_its_estimate_is_audited(tiny):
    tiny.loaded.profile.instructions = {Form.FULL: "সড়ক " * 200}
    tiny.batch_size = 1
    assert tiny.inputs([noise(0)], Form.FULL)["input_ids"].shape[1] > tiny.loaded.memory.longest_sequence
    assert tiny.audit([noise(0)])[0].text == tiny.generate([noise(0)])[0].text


def test_a_stream_that_begins_inside_another_has_a_cache_of_its_own(tiny):
    images, tiny.batch_size = [noise(seed) for seed in range(3)], 2
    expected, texts = [answer.text for answer in tiny.audit(images)], {}
    for finished in tiny.stream(enumerate(images)):
        texts |= {index: answer.text for index, answer in finished}
        tiny.audit([noise(9, (160, 96))], Form.SINGLE_HAZARD)
    assert texts == dict(enumerate(expected))


@pytest.mark.parametrize("precision", ["full", "nf4"])
def test_bf16_gives_the_logits_of_fp32_within_its_rounding(qwen_adapter, feedback, precision):
    def first_logits(dtype):
        auditor = open_auditor(ModelOptions(str(qwen_adapter), "cpu", precision=precision, dtype=dtype), feedback)
        runner = model_runner.ModelRunner(auditor.loaded.model, auditor.loaded.machine, 2000)
        (context,), prefilled = runner.prefill(auditor.inputs([noise(0, (160, 96))], Form.FULL), [range(2000)])
        return torch.cat([prefilled, runner.decode([(context, 0, [5, 6, 7])])]).float()

    exact, rounded = first_logits("float32"), first_logits("bfloat16")
    assert (exact - rounded).norm() < 0.03 * exact.norm()


@pytest.mark.parametrize("precision", ["full", "nf4"])
@pytest.mark.parametrize(("dtype", "error"), [("float32", 0.002), ("float16", 0.01), ("bfloat16", 0.04)])
def test_steps_of_every_size_give_the_logits_of_one_plain_pass(qwen_adapter, device, feedback, precision, dtype, error):
    """The reference is transformers' own pass in fp32, on the CPU. Slots that were never written hold NaN."""
    options = ModelOptions(str(qwen_adapter), device, precision=precision, dtype=dtype)
    auditor = open_auditor(options, feedback)
    plain = load_model(auditor.loaded.profile, inspect_machine("cpu", "float32"), feedback, training=True)
    runner = model_runner.ModelRunner(auditor.loaded.model, auditor.loaded.machine, 3000)
    with torch.inference_mode():
        for layer in runner.cache.layers:
            layer.fill_(torch.nan)
    answers = torch.randint(10, 300, (2, 330), generator=torch.Generator().manual_seed(0))
    contexts, ours, expected = [], [], []
    for index, answer in enumerate(answers):
        inputs = auditor.inputs([noise(index, (160, 96 + 64 * index))], Form.FULL)
        (context,), logits = runner.prefill(inputs, [range(1500 - 1499 * index, 3000 - 1500 * index)])
        contexts.append(context)
        ours.append([logits])
        tails = {"input_ids": answer, "attention_mask": answer * 0 + 1, "mm_token_type_ids": answer * 0}
        whole = {name: value.cpu() for name, value in inputs.items()}
        whole |= {name: torch.cat([whole[name], tail[None]], dim=1) for name, tail in tails.items()}
        with torch.no_grad():
            # In eval mode, bitsandbytes computes in bf16 on a CPU that has it.
            expected.append(plain.model.train()(**whole).logits[0, -1 - len(answer) :])
    for start, stop in pairwise([0, 1, 4, 11, 31, 90, 190, 329, 330]):
        logits = runner.decode([(c, start, a[start:stop].tolist()) for c, a in zip(contexts, answers, strict=True)])
        for own, part in zip(ours, logits.chunk(2), strict=True):
            own.append(part)
    for own, exact in zip(ours, expected, strict=True):
        assert ((torch.cat(own).float().cpu() - exact).norm(dim=1) / exact.norm(dim=1)).max() < error


def test_a_gpu_that_really_runs_out_of_memory_goes_on_with_a_smaller_cache(tiny, feedback):
    if not tiny.loaded.machine.on_gpu:
        pytest.skip("it needs --device cuda")
    images = [noise(seed) for seed in range(3)]
    expected, tiny.idle_runner, tiny.batch_size = [answer.text for answer in tiny.audit(images)], None, 256
    torch.cuda.empty_cache()
    # The cache of 256 sequences then fits, and leaves nothing for the graphs.
    cache = 256 * tiny.loaded.memory.longest_sequence * tiny.loaded.memory.kv_per_token
    torch.cuda.set_per_process_memory_fraction(
        (torch.cuda.memory_reserved() + cache + 3e6) / tiny.loaded.machine.total_gpu
    )
    assert [answer.text for answer in tiny.audit(images)] == expected
    assert tiny.batch_size == 128 and "memory ran out" in feedback.messages[-1]
