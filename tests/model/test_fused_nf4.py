"""The path of a CPU with bf16. On any other, a stand-in takes the native kernel's place."""

import pytest
import torch

from egarsa.audit.schema import Form
from egarsa.model.hub import resolve_profile
from egarsa.model.local import cpu_layers
from egarsa.model.local.adapter import attach_adapter
from egarsa.model.local.fused_nf4 import has_fused_kernel
from egarsa.model.local.hardware import Machine
from egarsa.model.local.loader import load_model
from egarsa.model.local.model_runner import ModelRunner
from egarsa.model.local.prompting import encode_prompts
from egarsa.model.profile import GB
from tests.support.samples import noise
from tests.support.tiny_qwen import save_adapter


def stand_in(x, tiles, shape, scales, code, blocksize):
    rows, columns = shape
    halves = tiles.data.reshape(-1, 32)
    codes = torch.cat([halves & 15, halves >> 4], 1).view(rows // 32, columns // 2, 32, 2).transpose(1, 2)
    weight = code[codes.reshape(rows, columns).long()] * scales.T.repeat_interleave(blocksize, 1)
    return (x.detach().float() @ weight.T).to(x.dtype)


@pytest.fixture
def use_kernel(monkeypatch):
    """Returns a function that makes bitsandbytes find a CPU with bf16, and gives the calls of its kernel."""
    import bitsandbytes

    native = torch.ops.bitsandbytes.gemv_4bit if bitsandbytes.functional.has_avx512bf16() else None

    def use(kernel=native or stand_in):
        calls = []

        def noted(*arguments):
            calls.append(arguments)
            return kernel(*arguments)

        noted.default = noted
        monkeypatch.setattr(torch.ops.bitsandbytes, "gemv_4bit", noted)
        for module in (bitsandbytes.functional, bitsandbytes.nn.modules):
            monkeypatch.setattr(module, "has_avx512bf16", lambda: True)
        has_fused_kernel.cache_clear()
        return calls

    yield use
    has_fused_kernel.cache_clear()


def load(model, dtype, feedback, training=False):
    profile = resolve_profile(str(model)).model_copy(update={"precision": "nf4"})
    loaded = load_model(profile, Machine("cpu", dtype, 16 * GB), feedback, training)
    return loaded.model, loaded.machine, encode_prompts(loaded.processor, [noise(0)], [Form.FULL.instruction], 64)


@pytest.mark.parametrize(("rows", "columns", "bias"), [(32, 64, False), (96, 320, True), (1024, 192, False)])
def test_the_kernel_gets_exactly_what_bitsandbytes_own_layer_gives_it(use_kernel, rows, columns, bias):
    import bitsandbytes

    calls = use_kernel()
    torch.manual_seed(rows)
    layer = bitsandbytes.nn.Linear4bit(columns, rows, bias, torch.bfloat16, quant_type="nf4").bfloat16().to("cpu")
    x = torch.randn(1, 5, columns).bfloat16()
    with torch.no_grad():
        ours, theirs = cpu_layers.BlockedNF4(layer)(x), layer.eval()(x)
    torch.testing.assert_close(calls[-2], calls[-1], rtol=0, atol=0)
    assert torch.equal(ours, theirs) and calls[-2][1].is_contiguous() and calls[-2][3].is_contiguous()


def test_a_kernel_that_reads_another_layout_is_not_used(use_kernel):
    use_kernel()
    assert has_fused_kernel()
    use_kernel(lambda x, tiles, *rest: stand_in(x, tiles.flip(1), *rest))
    assert not has_fused_kernel()


def test_dora_gives_the_same_logits_after_the_kernel_has_run(qwen, tmp_path, use_kernel, feedback):
    calls = use_kernel()
    model, machine, inputs = load(save_adapter(qwen, tmp_path / "dora", use_dora=True), torch.bfloat16, feedback)
    runner = ModelRunner(model, machine, 2000)
    (context,), before = runner.prefill(inputs, [range(2000)])
    calls.clear()
    runner.decode([(context, 0, [5])])
    assert len(calls) == 2 * 7 and torch.equal(runner.prefill(inputs, [range(2000)])[1], before)


def test_a_validation_pass_leaves_the_gradients_of_training_as_they_were(qwen, qwen_adapter, use_kernel, feedback):
    use_kernel()
    base, _, inputs = load(qwen, torch.float32, feedback, training=True)
    model = attach_adapter(base, qwen_adapter, trainable=True)

    def gradients():
        loss = model.train()(**inputs, labels=inputs["input_ids"]).loss
        return torch.autograd.grad(loss, [weight for weight in model.parameters() if weight.requires_grad])

    before = gradients()
    with torch.no_grad():
        model.eval()(**inputs)
    torch.testing.assert_close(gradients(), before)
