"""llama.cpp on a language model with the default model's dimensions, and random Q4_0 weights."""

import json
import subprocess
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from tools.build_llama import BIN

Q4_0 = gguf.GGMLQuantizationType.Q4_0


def save_gguf(path: Path, config: Any) -> None:
    """Q4_0 is llama.cpp's fastest 4-bit type on a CPU. Here the output layer has it too, which favours the peer."""
    hidden, wide, head = config.hidden_size, config.intermediate_size, config.head_dim
    writer = gguf.GGUFWriter(path, "qwen3")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(4096)
    writer.add_embedding_length(hidden)
    writer.add_feed_forward_length(wide)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head)
    writer.add_value_length(head)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    queries, keys = config.num_attention_heads * head, config.num_key_value_heads * head
    layer = {
        **{"attn_q": (queries, hidden), "attn_k": (keys, hidden), "attn_v": (keys, hidden)},
        **{"attn_output": (hidden, queries), "ffn_gate": (wide, hidden), "ffn_up": (wide, hidden)},
        **{"ffn_down": (hidden, wide), "attn_norm": (hidden,), "ffn_norm": (hidden,)},
        **{"attn_q_norm": (head,), "attn_k_norm": (head,)},
    }
    shapes = {f"blk.{n}.{name}": shape for n in range(config.num_hidden_layers) for name, shape in layer.items()}
    shapes |= {
        "token_embd": (config.vocab_size, hidden),
        "output": (config.vocab_size, hidden),
        "output_norm": (hidden,),
    }
    noise = 0.02 * np.random.default_rng(0).standard_normal((10_007, 32), np.float32)
    blocks = gguf.quantize(noise, Q4_0)
    for name, shape in shapes.items():
        if len(shape) == 1:
            writer.add_tensor(f"{name}.weight", np.ones(shape, np.float32))
        else:
            writer.add_tensor(f"{name}.weight", np.resize(blocks, (shape[0], shape[1] // 32 * 18)), raw_dtype=Q4_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def time_peer(
    path: Path, frames: int, prompt_tokens: int, answer_tokens: int, threads: int, on_gpu: bool
) -> dict[str, float]:
    """Returns its seconds a frame, for the prompt and for the answer.

    All its answers have the mean length, so its batch is always full, and they start from copies of one prompt. A CPU
    takes the same time for each prompt, so only four are timed there.
    """

    def run(rows: int, tokens: int, *options: str) -> dict[str, float]:
        sizes = {"-npp": prompt_tokens, "-ntg": tokens, "-t": threads, "-tb": threads}
        sizes["-c"] = rows * (prompt_tokens + tokens + 256)
        command = [str(BIN / "llama-batched-bench"), "-m", str(path), "--output-format", "jsonl", *options]
        command += [str(part) for option in sizes.items() for part in option]
        # A GPU gets larger passes, and a first round that loads its kernels.
        command += ["-ub", "2048", "-npl", f"{rows},{rows}"] if on_gpu else ["--device", "none", "-npl", str(rows)]
        output = subprocess.check_output(command, text=True)
        return json.loads([line for line in output.splitlines() if line.startswith("{")][-1])

    prompts = frames if on_gpu else 4
    return {"answer": run(frames, answer_tokens, "-pps")["t_tg"] / frames, "prompt": run(prompts, 1)["t_pp"] / prompts}
