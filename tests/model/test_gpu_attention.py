"""What the GPU's attention asks of its kernel. With no GPU, the kernel's definition stands in for it."""

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

from benchmarks.random_qwen import configuration
from egarsa.errors import InputError
from egarsa.model.local.attention import CpuDecodeAttention, GpuDecodeAttention, Span
from egarsa.model.local.hardware import inspect_machine
from egarsa.model.local.kernel_checks import check_gpu_attention
from egarsa.model.local.kv_cache import KVCache

CONFIG = configuration("narrow").get_text_config()


def kernel(query, key, value, cu_seqlens_q, cu_seqlens_k, seqlen_k, scale, **_):
    parts = []
    for index, length in enumerate(seqlen_k):
        own = query[:, cu_seqlens_q[index] : cu_seqlens_q[index + 1]]
        read = (tensor.narrow(1, cu_seqlens_k[index], length) for tensor in (key, value))
        parts.append(scaled_dot_product_attention(*(t.transpose(1, 2) for t in (own, *read)), scale=scale))
    return (torch.cat(parts, dim=2).transpose(1, 2),)


@pytest.fixture(autouse=True)
def stand_in(device, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr(torch.ops.aten, "_efficient_attention_forward", kernel)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(1, 40), st.integers(1, 9)), min_size=1, max_size=4))
def test_it_gives_what_the_cpus_attention_gives(device, lengths):
    torch.manual_seed(0)
    spans = [Span(150 - 50 * index, cached, length) for index, (cached, length) in enumerate(lengths)]
    cache = KVCache(CONFIG, 200, torch.float32, device)
    stored = cache.layers[0].normal_()
    starts, slots = torch.tensor([(span.start, slot) for span in spans for slot in span.new_slots], device=device).T
    query = torch.randn(1, CONFIG.num_attention_heads, len(slots), CONFIG.head_dim, device=device)
    ours = GpuDecodeAttention(cache, starts, slots).attend(query, stored, 0.1)
    expected = CpuDecodeAttention(cache, spans).attend(query.cpu(), stored.cpu(), 0.1)
    torch.testing.assert_close(ours.cpu(), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_kernel_that_reads_other_slots_is_refused(device, monkeypatch, dtype):
    machine = inspect_machine(device, dtype)
    check_gpu_attention(machine, CONFIG)

    def one_too_many(*tensors, seqlen_k, **options):
        return kernel(*tensors, seqlen_k=seqlen_k + 1, **options)

    monkeypatch.setattr(torch.ops.aten, "_efficient_attention_forward", one_too_many)
    with pytest.raises(InputError, match=r"wrong result.*may not suit the card"):
        check_gpu_attention(machine, CONFIG)
