"""bitsandbytes' NF4 kernel for a few tokens on a CPU with bf16, on a copy of the weight in the layout that it reads.

bitsandbytes' own layer would rearrange its weight for good. DoRA and the backward pass would then read it wrongly.
"""

from functools import cache

import torch

# The kernel works on so many rows of a weight together.
TILE_ROWS = 32


class FusedNF4:
    def __init__(self, packed: torch.Tensor, scales: torch.Tensor, code: torch.Tensor) -> None:
        """`packed` and `scales` are as they are stored, with one row for each of the weight's rows."""
        rows, row_bytes = packed.shape
        self.shape, self.code = (rows, 2 * row_bytes), code
        self.blocksize = 2 * row_bytes // scales.shape[1]
        self.scales = scales.T.bfloat16().contiguous()
        # A stored byte holds two neighbours in a row. The kernel's holds one column of two rows, half a tile apart.
        # This works on whole bytes, and so is several times faster than bitsandbytes' own conversion.
        first, second = packed.view(-1, 2, TILE_ROWS // 2, row_bytes).unbind(1)
        pairs = torch.stack([(second & 0xF0) | (first >> 4), (second << 4) | (first & 0x0F)], dim=-1)
        self.tiles = pairs.view(torch.int16).squeeze(-1).mT.contiguous().view(torch.uint8).view(packed.shape)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return torch.ops.bitsandbytes.gemv_4bit(x, self.tiles, self.shape, self.scales, self.code, self.blocksize)


@cache
def has_fused_kernel() -> bool:
    """Another release of bitsandbytes may read another layout, so the kernel must first get a small product right."""
    from bitsandbytes import functional

    if not functional.has_avx512bf16():
        return False
    rows = 2 * TILE_ROWS
    weight = torch.randn(rows, 128, generator=torch.Generator().manual_seed(0)).bfloat16()
    packed, state = functional.quantize_4bit(weight, quant_type="nf4")
    kernel = FusedNF4(packed.view(rows, -1), state.absmax.view(rows, -1), state.code)
    # Its product with the identity is the weight itself.
    read = kernel(torch.eye(weight.shape[1], dtype=weight.dtype)).T
    return torch.allclose(read, functional.dequantize_4bit(packed, state), rtol=0.03)
