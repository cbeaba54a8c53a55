import shutil
from dataclasses import replace
from itertools import accumulate

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import BitsAndBytesConfig, Qwen3VLForConditionalGeneration

from benchmarks import random_qwen
from egarsa.audit.schema import Form
from egarsa.errors import Cancelled, InputError
from egarsa.feedback import Feedback
from egarsa.model.factory import open_auditor
from egarsa.model.hub import resolve_profile
from egarsa.model.local import gpu_layers, hardware, loader, quantised
from egarsa.model.local.adapter import fit_adapter
from egarsa.model.local.auditor import LocalAuditor
from egarsa.model.local.hardware import Machine
from egarsa.model.local.memory import check_fits, mapped_weights, memory_needs, tower_linears
from egarsa.model.local.model_runner import ModelRunner
from egarsa.model.local.prompting import encode_prompts
from egarsa.model.options import ModelOptions
from egarsa.model.profile import GB, Profile, find_profile
from tests.support.samples import Recorder, noise
from tests.support.site import egarsa
from tests.support.tiny_qwen import save_adapter

DEFAULT = find_profile("eg-arsa")


def default_on_tiny(folder, base, adapter):
    """The default model's own profile, with the tiny weights in place of the published ones."""
    DEFAULT.model_copy(update={"base": str(base), "adapter": adapter and str(adapter)}).save(folder)
    return ModelOptions(str(folder), "cpu")


def test_nf4_covers_the_language_layers_and_nothing_else(qwen, qwen_adapter, tmp_path, feedback):
    # After the engine, which keeps it from calling the hub.
    import bitsandbytes

    auditor = open_auditor(default_on_tiny(tmp_path, qwen, qwen_adapter), feedback)
    layers = {
        n: m for n, m in auditor.loaded.model.named_modules() if isinstance(m, torch.nn.Linear) and "lora_" not in n
    }
    packed = {name for name, layer in layers.items() if isinstance(layer, bitsandbytes.nn.Linear4bit)}
    assert packed == {name for name in layers if "language_model" in name} and len(packed) == 2 * 7
    assert any("visual" in name for name in layers)
    assert {layers[name].weight.quant_state.quant_type for name in packed} == {"nf4"}
    assert type(auditor.loaded.processor).__name__ == "Qwen3VLProcessor" and not auditor.loaded.model.use_kernels

    (adapted,) = auditor.audit([noise(0)])
    (plain,) = open_auditor(default_on_tiny(tmp_path, qwen, None), feedback).audit([noise(0)])
    assert adapted.audit and plain.audit and adapted.risk_logits != plain.risk_logits


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda w: {k.replace("language_model.", ""): v for k, v in w.items()}, "matches no layer"),
        (lambda w: {k: v for k, v in w.items() if "layers.1" not in k}, "no weights for"),
        (lambda w: {k: v[:5].contiguous() for k, v in w.items()}, "does not fit"),
        (lambda w: {k: v * 0 for k, v in w.items()}, "changes nothing"),
    ],
)
def test_an_adapter_that_would_not_act_is_refused(qwen_adapter, tmp_path, feedback, damage, cause):
    weights = shutil.copytree(qwen_adapter, tmp_path / "adapter") / "adapter_model.safetensors"
    save_file(damage(load_file(qwen_adapter / weights.name)), weights)
    with pytest.raises(InputError, match=cause):
        open_auditor(ModelOptions(str(weights.parent), "cpu"), feedback)


def test_a_base_that_lacks_weights_is_refused(qwen, tmp_path, feedback):
    weights = shutil.copytree(qwen, tmp_path / "base") / "model.safetensors"
    save_file({k: v for k, v in load_file(qwen / weights.name).items() if "visual.merger" not in k}, weights)
    with pytest.raises(InputError, match="lacks weights"):
        open_auditor(ModelOptions(str(weights.parent), "cpu"), feedback)


def test_a_student_retrained_into_the_same_folder_is_another_model(site, qwen):
    site.photo(25)
    options = ModelOptions(str(save_adapter(qwen, site.folder / "student", seed=1)), "cpu")
    site.audit(model=options)
    (first,) = site.rows("answers")
    save_adapter(qwen, site.folder / "student", seed=2)
    with pytest.raises(InputError, match="would drop 1"):
        site.audit(model=options)
    site.audit(model=options, overwrite=True)
    (second,) = site.rows("answers")
    assert first["logits"] != second["logits"]


@pytest.fixture(scope="module")
def real_skeleton():
    with torch.device("meta"):
        base = Qwen3VLForConditionalGeneration(random_qwen.configuration("8b"))
        return get_peft_model(base, LoraConfig(r=16, target_modules=["q_proj", "k_proj", "v_proj", "o_proj"]))


def card(free_mib, ram=16 * GB, dtype=torch.bfloat16):
    return Machine("cuda:0", dtype, ram, free_mib * 2**20, 12 * GB)


def test_the_default_model_fits_an_8_gb_card_under_windows_with_five_phone_photos(real_skeleton):
    assert real_skeleton.num_parameters() == pytest.approx(8.77e9 + 15.3e6, rel=1e-3)
    needs = memory_needs(real_skeleton, DEFAULT, card(7099))
    check_fits(needs, DEFAULT, card(7099))
    assert needs.kv_per_token == 144 * 1024
    # A photo of 1024 × 768 pixels, the instruction, and a usual answer.
    assert needs.kv_tokens(card(7099)) >= 5 * (768 + 330 + 512)
    # Sequences may wait in RAM only where it is to spare.
    machines = card(7099), card(7099, ram=4.5 * GB), Machine("cpu", torch.bfloat16, 64 * GB)
    assert [needs.answer_slots(machine, needs.kv_tokens(card(7099))) for machine in machines] == [512, 1024, 1024]


def test_an_adapted_output_layer_is_no_part_of_the_tower(real_skeleton):
    with torch.device("meta"):
        base = Qwen3VLForConditionalGeneration(random_qwen.configuration("8b"))
        adapted = get_peft_model(base, LoraConfig(target_modules=["lm_head", "qkv"]))
    assert len(tower_linears(adapted)) == len(tower_linears(real_skeleton)) == 27 * 4 + 4 * 2


def test_the_tower_stays_in_ram_only_on_a_small_card_and_never_in_training(real_skeleton):
    small, large = (memory_needs(real_skeleton, DEFAULT, card(free)) for free in (7099, 11_195))
    training = memory_needs(real_skeleton, DEFAULT, card(7099), training=True)
    assert [needs.offloads_embedding for needs in (small, large, training)] == [True, True, False]
    assert [needs.offloads_tower for needs in (small, large, training)] == [True, False, False]
    assert [round(needs.weights / GB, 2) for needs in (small, large, training)] == [4.87, 6.01, 7.26]


def test_only_a_card_with_room_reads_several_prompts_in_a_pass_and_never_in_training(real_skeleton):
    needs = [memory_needs(real_skeleton, DEFAULT, card(free_mib)) for free_mib in (7099, 11_195, 15_200, 23_400)]
    assert [own.prompts_a_pass for own in needs] == [1, 1, 2, 4]
    assert needs[1].working < needs[2].working < needs[3].working
    assert memory_needs(real_skeleton, DEFAULT, card(80_000), training=True).prompts_a_pass == 1


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        (card(5500), r"6\.5 GB of GPU memory.*--server.*--device cpu"),
        (card(11_000, ram=2 * GB), "of RAM"),
        (Machine("cpu", torch.bfloat16, 8 * GB), r"10\.8 GB of RAM.*--server"),
        (Machine("cpu", torch.float32, 7 * GB), r"7\.8 GB of RAM"),
    ],
)
def test_a_small_machine_is_refused(real_skeleton, machine, cause):
    with pytest.raises(InputError, match=cause):
        check_fits(memory_needs(real_skeleton, DEFAULT, machine), DEFAULT, machine)


@pytest.mark.parametrize(("stored", "gigabytes"), [(torch.bfloat16, 20.6), (torch.float16, 33.9)])
def test_a_cpu_with_bf16_holds_merged_and_converted_weights_twice(real_skeleton, monkeypatch, stored, gigabytes):
    monkeypatch.setattr(real_skeleton.config, "dtype", stored)
    full = DEFAULT.model_copy(update={"precision": "full"})
    needs = memory_needs(real_skeleton, full, Machine("cpu", torch.bfloat16, 64 * GB))
    assert round(needs.weights / GB, 1) == gigabytes


@pytest.mark.parametrize(("ram", "prompts"), [(0.4 * GB, 1), (16 * GB, 2)])
def test_the_memory_check_covers_the_measured_weights_and_peak(tmp_path, feedback, ram, prompts):
    """At a quarter of the real widths, through the layers that a GPU runs, with the largest photo."""
    random_qwen.save_model(tmp_path, "narrow")
    machine = Machine("cpu", torch.float32, ram)
    loaded = loader.load_model(find_profile(str(tmp_path)), machine, feedback, training=True)
    loaded.model.train()
    skeleton = fit_adapter(loader.skeleton(loaded.profile, Feedback()), tmp_path / "adapter")
    needs = memory_needs(skeleton, loaded.profile, replace(machine, device="cuda:0", free_gpu=GB))
    stored = sum(tensor.nbytes for name, tensor in loaded.model.state_dict().items() if "embed_tokens" not in name)
    assert stored == pytest.approx(needs.weights, rel=0.01)

    on_cpu, longest = memory_needs(skeleton, loaded.profile, machine), needs.longest_sequence
    assert on_cpu.prompts_a_pass == prompts
    photos = [noise(0, (1024, 1024))] * prompts
    inputs = dict(encode_prompts(loaded.processor, photos, [Form.FULL.instruction] * prompts, 1024))
    runner = ModelRunner(loaded.model, machine, prompts * longest)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        runner.prefill(inputs, [range(row * longest, (row + 1) * longest) for row in range(prompts)])
    changes = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    peak = max(accumulate(event.nbytes() for event in sorted(changes, key=lambda event: event.start_ns())))
    working = peak + inputs["pixel_values"].nbytes
    assert 0.5 * on_cpu.working < working <= on_cpu.working


@pytest.mark.parametrize("precision", ["full", "nf4"])
def test_the_layers_for_a_small_gpu_give_the_same_answer(qwen, device, tmp_path, feedback, monkeypatch, precision):
    """The adapter acts on the vision tower too."""
    adapter = save_adapter(qwen, tmp_path, layers=["q_proj", "qkv"])
    profile = resolve_profile(str(adapter)).model_copy(update={"precision": precision})
    machine = hardware.inspect_machine(device, "float32")
    plain = loader.load_model(profile, machine, feedback, training=True)
    in_ram = {"offloads_embedding": True, "offloads_tower": True}
    monkeypatch.setattr(loader, "memory_needs", lambda *given: replace(memory_needs(*given), **in_ram))
    monkeypatch.setattr(loader, "speed_up", lambda *_: None)
    small = loader.load_model(profile, machine, feedback)
    gpu_layers.fuse_norms(small.model)
    assert not [name for name, _ in small.model.named_parameters() if "embed_tokens" in name or "fc1.weight" in name]
    before, after = (LocalAuditor(loaded, feedback).audit([noise(0)])[0] for loaded in (plain, small))
    assert after.text == before.text and after.risk_logits == pytest.approx(before.risk_logits, abs=1e-3)


def test_a_cpu_leaves_the_large_weights_in_16_bits_and_gives_the_same_logits(tmp_path, feedback):
    """The model is stored in bf16, as published ones are, and its output layer has several blocks."""
    random_qwen.save_model(tmp_path, "tiny")
    machine = Machine("cpu", torch.float32, 16 * GB)
    plain, mapped = (loader.load_model(find_profile(str(tmp_path)), machine, feedback, own) for own in (True, False))
    types = [{weight.dtype for weight in mapped_weights(loaded.model)} for loaded in (plain, mapped)]
    assert types == [{torch.float32}, {torch.bfloat16}]
    saved = sum(weight.nbytes for weight in mapped_weights(mapped.model))
    assert plain.memory.weights - mapped.memory.weights == saved + mapped.model.get_input_embeddings().weight.nbytes
    inputs = encode_prompts(plain.processor, [noise(0)], [Form.FULL.instruction], 64)
    with torch.no_grad():
        torch.testing.assert_close(mapped.model(**inputs).logits, plain.model(**inputs).logits)


def test_an_adapter_on_nf4_computes_in_bf16_like_the_rest(qwen_adapter, device, feedback):
    model = open_auditor(
        ModelOptions(str(qwen_adapter), device, precision="nf4", dtype="bfloat16"), feedback
    ).loaded.model
    assert {weight.dtype for name, weight in model.named_parameters() if "lora_" in name} == {torch.bfloat16}


@pytest.mark.parametrize(
    ("function", "fault", "cause"),
    [
        ("matmul_4bit", "CUDA error: no kernel image is available", "no kernel image.*may not suit the card"),
        ("functional.QuantState.as_dict", "CUDA out of memory. Tried to allocate", "weights do not fit"),
    ],
)
def test_a_cards_faults_get_a_remedy(qwen, feedback, monkeypatch, function, fault, cause):
    def fail(*_, **__):
        raise RuntimeError(fault)

    monkeypatch.setattr(f"bitsandbytes.{function}", fail)
    with pytest.raises(InputError, match=cause):
        open_auditor(ModelOptions(str(qwen), "cpu", precision="nf4"), feedback)


def test_kept_weights_are_those_that_transformers_quantises_and_are_made_once(qwen, feedback):
    options = ModelOptions(str(qwen), "cpu", precision="nf4", dtype="float32")
    ours = open_auditor(options, feedback).loaded.model.get_decoder().state_dict()
    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True)
    whole = Qwen3VLForConditionalGeneration.from_pretrained(qwen, quantization_config=config, device_map="cpu")
    theirs = whole.get_decoder().state_dict()
    assert all(torch.equal(ours[name], theirs[name]) for name in theirs) and any("absmax" in name for name in theirs)
    feedback.steps.clear()
    open_auditor(options, feedback)
    assert {stage for stage, _, _ in feedback.steps} == {"Loading the model"}


@pytest.mark.parametrize("stage", ["Quantising", "Loading"])
def test_loading_can_be_cancelled_and_leaves_nothing_half_made(qwen, feedback, stage):
    feedback.progress = lambda name, done, total: name.startswith(stage) and feedback.cancelled.set()
    with pytest.raises(Cancelled):
        open_auditor(ModelOptions(str(qwen), "cpu", precision="nf4"), feedback)
    assert bool(quantised.kept_folders()) == (stage == "Loading")
    assert open_auditor(ModelOptions(str(qwen), "cpu", precision="nf4"), Recorder()).audit([noise(0)])[0].audit


def test_a_file_continues_in_another_number_type_and_not_in_another_precision(site, qwen):
    site.photo(25)
    site.audit(model=ModelOptions(str(qwen), "cpu", dtype="float32"))
    site.photo(125)
    site.audit(model=ModelOptions(str(qwen), "cpu", dtype="bfloat16"))
    assert site.column("answers", "run_id") == [1, 2]
    with pytest.raises(InputError, match="would drop 2"):
        site.audit(model=ModelOptions(str(qwen), "cpu", precision="nf4"))


def test_no_gpu_is_a_refusal_and_never_the_cpu(site, hub, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    site.photo(25)
    done = egarsa("audit", site.roads, "-o", site.output, "--imagery", site.photos)
    assert done.returncode == 2 and "--device cpu" in done.stderr and "--server" in done.stderr
    assert not hub.requests and not site.output.exists()


def test_fp16_works_as_on_a_gpu_without_bf16(qwen, qwen_adapter, tmp_path, feedback):
    auditor = open_auditor(replace(default_on_tiny(tmp_path, qwen, qwen_adapter), dtype="float16"), feedback)
    assert auditor.provenance.precision == "nf4+float16" and auditor.audit([noise(0)])[0].audit


def test_the_allocator_is_capped_below_the_cards_free_memory(monkeypatch):
    caps = []
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", lambda *cap: caps.append(cap))
    hardware.cap_allocator(Machine("cuda:1", torch.bfloat16, 16 * GB, 9 * GB, 12 * GB))
    assert caps == [(pytest.approx(8.58 / 12), "cuda:1")]


def test_a_profile_from_a_newer_version_is_refused(tmp_path):
    (tmp_path / "profile.json").write_text(
        Profile(name="x", base="y").model_dump_json().replace('"format":1', '"format":2')
    )
    with pytest.raises(InputError, match="format"):
        find_profile(str(tmp_path))


def test_a_model_in_a_folder_loads_with_no_request_to_the_hub(qwen, qwen_adapter, tmp_path, hub, monkeypatch):
    # A child would inherit this from the tests' own import of the engine.
    monkeypatch.delenv("LOCAL_KERNELS", raising=False)
    default_on_tiny(tmp_path, qwen, qwen_adapter)
    noise(0).save(tmp_path / "road.jpg")
    done = egarsa("doctor", "--model", tmp_path, "--device", "cpu", "--photo", tmp_path / "road.jpg")
    assert done.returncode == 0 and "nf4" in done.stdout
    assert [request.path for request in hub.requests] == []
    assert "kernel" not in done.stderr
