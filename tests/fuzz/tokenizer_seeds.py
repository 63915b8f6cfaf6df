"""Seeds for the target `tokenizer`: a checkpoint's side files, with each kind of vocabulary."""

import numpy as np
from safetensors.numpy import save

from support import tokenizer_files as made

CONFIG = {
    "bos_token": {"content": "<s>"},
    "add_bos_token": False,
    "add_prefix_space": False,
    "chat_template": [{"name": "a b", "template": "x"}, {"name": "default", "template": "y"}],
    "added_tokens_decoder": {"290": {"content": "▁▁"}},
}


def tokenizer_seeds():
    respelled = made.byte_level("bc") | {"pre_tokenizer": made.splitting(f"(?:{made.GPT4_SPLIT})")}
    merged = made.byte_level() | {"pre_tokenizer": made.splitting(made.GPT4_SPLIT)}
    configured = {"tokenizer_config.json": CONFIG}
    seeds = {
        "bytes": ("gpt2", {"tokenizer.json": made.byte_level()} | configured),
        "respelled": ("llama", {"tokenizer.json": respelled}),
        "merged": ("glm4", {"tokenizer.json": merged, "chat_template.jinja": b"x\n"}),
        "characters": ("llama", {"tokenizer.json": made.over_characters()}),
        "gemma4": ("gemma4", {"tokenizer.json": made.over_characters()} | configured),
        "both": (
            "gemma",
            {"tokenizer.json": made.over_characters(), "tokenizer.model": made.sentencepiece()},
        ),
        "pieces": ("phi3", {"tokenizer.model": made.sentencepiece()} | configured),
        "spiece": ("t5", {"spiece.model": made.sentencepiece(["<unk>", "</s>", "a"], algorithm=1)}),
        "unigram": ("t5", {"tokenizer.json": made.unigram()}),
        "wordpiece": ("bert", {"tokenizer.json": made.wordpiece()}),
        "lines": ("bert", {"vocab.txt": "\n".join(made.WORDS).encode()}),
        "older": ("qwen2", {"vocab.json": {"a": 0, "aa": 1}, "merges.txt": b"a a\n"}),
    }
    weights = {"model.safetensors": save({"w": np.ones(1, np.float32)})}
    for name, (family, files) in seeds.items():
        yield name, weights | {"config.json": {"model_type": family, "eos_token_id": [1]}} | files
