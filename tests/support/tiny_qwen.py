"""A tiny random Qwen3-VL with its real processor class, and real PEFT adapters for it."""

import torch
from peft import LoraConfig, get_peft_model
from tokenizers import pre_tokenizers
from transformers import (
    GenerationConfig,
    Qwen2Tokenizer,
    Qwen2VLImageProcessor,
    Qwen3VLConfig,
    Qwen3VLForConditionalGeneration,
    Qwen3VLProcessor,
    Qwen3VLVideoProcessor,
)

from benchmarks.random_qwen import TEMPLATE
from egarsa.audit.schema import Form

SPECIAL = [
    "<|im_start|>",
    "<|im_end|>",
    "<|vision_start|>",
    "<|vision_end|>",
    "<|image_pad|>",
    "<|video_pad|>",
]


def save_base(folder):
    alphabet = ["<|endoftext|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    blank = Qwen2Tokenizer(vocab={token: i for i, token in enumerate(alphabet)}, merges=[])
    corpus = [form.instruction for form in Form] + ['": "Low", "', '": "Medium", "', '": "High"}], "']
    tokenizer = blank.train_new_from_iterator(corpus * 2, 900, new_special_tokens=SPECIAL, show_progress=False)
    tokenizer.eos_token = "<|im_end|>"
    token = tokenizer.convert_tokens_to_ids
    Qwen3VLProcessor(
        Qwen2VLImageProcessor(patch_size=16, merge_size=2, size={"shortest_edge": 1024, "longest_edge": 2**24}),
        tokenizer,
        Qwen3VLVideoProcessor(),
        chat_template=TEMPLATE,
    ).save_pretrained(folder)

    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [4, 2, 2], "mrope_interleaved": True}
    config = Qwen3VLConfig(
        text_config={
            # Like the real one, it has more outputs than its tokenizer has tokens.
            "vocab_size": len(tokenizer) + 13,
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 16,
            "initializer_range": 0.1,
            "rope_parameters": rope,
        },
        vision_config={
            "depth": 2,
            "hidden_size": 32,
            "intermediate_size": 64,
            "num_heads": 2,
            "out_hidden_size": 64,
            "initializer_range": 0.1,
            "deepstack_visual_indexes": [0, 1],
        },
        image_token_id=token("<|image_pad|>"),
        video_token_id=token("<|video_pad|>"),
        vision_start_token_id=token("<|vision_start|>"),
        vision_end_token_id=token("<|vision_end|>"),
        tie_word_embeddings=False,
    )
    torch.manual_seed(0)
    model = Qwen3VLForConditionalGeneration(config)
    # Random weights ramble. A constant pull towards punctuation closes strings and lists soon, which keeps tests quick.
    closers = [i for text, i in tokenizer.get_vocab().items() if set(text) & set('"]}')]
    model.get_input_embeddings().weight.data[:, 0] = 2
    model.lm_head.weight.data[:, 0] = 0
    model.lm_head.weight.data[closers, 0] = 1
    model.lm_head.weight.data[[i for i in range(len(tokenizer)) if tokenizer.decode(i).isspace()], 0] = -1
    # The real one samples by default too.
    model.generation_config = GenerationConfig(
        do_sample=True,
        temperature=0.7,
        repetition_penalty=1.3,
        eos_token_id=[token("<|im_end|>"), token("<|endoftext|>")],
    )
    model.save_pretrained(folder)


def save_adapter(base, folder, seed=1, layers=("q_proj", "k_proj", "v_proj", "o_proj"), **options):
    torch.manual_seed(seed)
    config = LoraConfig(r=16, lora_alpha=32, target_modules=list(layers), **options)
    model = get_peft_model(Qwen3VLForConditionalGeneration.from_pretrained(base), config)
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            weight.data.normal_(std=0.01)
    model.save_pretrained(folder)
    return folder
