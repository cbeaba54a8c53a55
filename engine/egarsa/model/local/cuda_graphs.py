"""Decode steps as CUDA graphs. A step has thousands of small kernels, which Python starts more slowly than they run."""

from collections.abc import Callable
from functools import cache

import torch

# A step is padded to the next of these numbers of tokens. The largest comes first, so that the others reuse its memory.
SIZES = (256, 192, 128, 96, 64, 48, 32, 16, 8, 4)

# It takes embeddings, and a column for each token: its position, its sequence's first slot and its own slot.
Forward = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class DecodeGraphs:
    def __init__(self, forward: Forward, embedding: torch.Tensor, padding_slot: int) -> None:
        """`embedding` is that of any one token. It gives the width, the number type and the device."""
        self.embeddings = embedding.repeat(1, SIZES[0], 1)
        self.padding = torch.tensor([[0], [padding_slot], [padding_slot]]).repeat(1, SIZES[0])
        self.layout = self.padding.to(embedding.device)
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, torch.Tensor]] = {}
        pool, stream = torch.cuda.graph_pool_handle(), _capture_stream(embedding.device)
        stream.wait_stream(torch.cuda.current_stream(embedding.device))
        with torch.cuda.stream(stream):
            for size in SIZES:
                inputs = self.embeddings[:, :size], self.layout[:, :size]
                # Libraries set themselves up in their first call, and that cannot be captured.
                forward(*inputs)
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, pool, stream):
                    self.graphs[size] = graph, forward(*inputs)

    def replay(self, embeddings: torch.Tensor, layout: torch.Tensor) -> torch.Tensor:
        """Gives what `forward` gives, for at most `SIZES[0]` tokens. The next replay overwrites the result."""
        tokens = layout.shape[1]
        graph, output = self.graphs[min(size for size in SIZES if size >= tokens)]
        self.embeddings[:, :tokens] = embeddings
        self.layout.copy_(torch.cat([layout, self.padding[:, tokens:]], dim=1))
        with torch.cuda.device(output.device):
            graph.replay()
        return output[:, :tokens]


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """cuBLAS keeps a workspace for every stream that it has met, so all captures on a device share one."""
    return torch.cuda.Stream(device)
