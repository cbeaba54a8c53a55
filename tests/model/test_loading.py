import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from egarsa.errors import InputError
from egarsa.model import hardware, loading
from egarsa.model.auditor import ModelOptions, open_auditor
from egarsa.model.hardware import Machine
from egarsa.model.profile import GB, Profile, find_profile
from tests.support.samples import noise
from tests.support.site import egarsa
from tests.support.tiny_qwen import save_adapter

DEFAULT = find_profile("eg-arsa")


def default_on_tiny(folder, base, adapter):
    """The default model's own profile, with the tiny weights in place of the published ones."""
    DEFAULT.model_copy(update={"base": str(base), "adapter": adapter and str(adapter), "size": None}).save(folder)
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
    assert type(auditor.loaded.processor).__name__ == "Qwen3VLProcessor"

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


def test_the_default_models_sizes_are_those_of_its_architecture():
    from transformers import Qwen3VLConfig, Qwen3VLForConditionalGeneration

    text = {"hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36, "num_key_value_heads": 8}
    with torch.device("meta"):
        model = Qwen3VLForConditionalGeneration(
            Qwen3VLConfig(text_config=text, vision_config={"out_hidden_size": 4096})
        )
    size = loading.measure(model)
    assert (size.weights, size.quantisable) == (pytest.approx(DEFAULT.size.weights, rel=1e-3), DEFAULT.size.quantisable)


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        (Machine("cuda:0", 16 * GB, 5.5 * GB, 6 * GB, True), r"7\.7 GB of GPU memory.*--server.*--device cpu"),
        (Machine("cuda:0", 2 * GB, 11 * GB, 12 * GB, True), "of RAM"),
        (Machine("cpu", 8 * GB), r"11\.4 GB of RAM.*--server"),
    ],
)
def test_a_small_machine_is_refused_before_any_download(monkeypatch, feedback, machine, cause):
    monkeypatch.setattr(loading, "inspect_machine", lambda device: machine)
    monkeypatch.setattr(loading.hub, "hf", None)
    with pytest.raises(InputError, match=cause):
        loading.load_model(DEFAULT, machine.device, feedback)


def test_no_gpu_is_a_refusal_and_never_the_cpu(site, hub, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    site.photo(25)
    done = egarsa("audit", site.roads, "-o", site.output, "--imagery", site.photos)
    assert done.returncode == 2 and "--device cpu" in done.stderr and "--server" in done.stderr
    assert not hub.requests and not site.output.exists()


def test_a_gpu_without_bf16_gets_a_dtype_that_works(qwen, qwen_adapter, tmp_path, feedback, monkeypatch):
    old_card = Machine("cuda:0", 16 * GB, 11 * GB, 12 * GB, bf16=False)
    assert old_card.dtype == torch.float16
    monkeypatch.setattr(Machine, "dtype", torch.float16)
    auditor = open_auditor(default_on_tiny(tmp_path, qwen, qwen_adapter), feedback)
    assert auditor.provenance.precision == "nf4+float16" and auditor.audit([noise(0)])[0].audit


def test_the_allocator_is_capped_below_the_cards_free_memory(monkeypatch):
    caps = []
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", lambda *cap: caps.append(cap))
    hardware.cap_allocator(Machine("cuda:1", 16 * GB, 9 * GB, 12 * GB, True))
    assert caps == [(pytest.approx(8.85 / 12), "cuda:1")]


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
