"""Seeds for `diff` and `merge`: the files of two models, `a` and `b`, and perhaps an imatrix."""

import numpy as np
from safetensors.numpy import save

from support.gguf_files import Tensor, Value, gguf_bytes, ramp
from support.onnx_files import CONTRIB, model_of, node

ONES = np.ones((2, 2), np.float32)
QUERY = "model.layers.0.self_attn.q_proj.weight"
CONFIG = {
    "model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 1, "head_dim": 2,
    "sliding_window_pattern": 2, "rope_scaling": {"type": "llama3", "factor": 2},
    "eos_token_id": [1],
}  # fmt: skip
SPLIT = {"type": "Split", "pattern": {"Regex": "\\s+"}, "behavior": "Isolated"}
TOKENIZER = {
    "added_tokens": [{"id": 3, "content": "<s>", "special": True}],
    "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}]},
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [SPLIT, {"type": "ByteLevel"}]},
    "post_processor": {"type": "BertProcessing", "cls": ["<s>", 3], "sep": ["<s>", 3]},
    "model": {"vocab": {"a": 0, "😀": 1, "a😀": 2}, "merges": [["a", "😀"]]},
}


def checkpoint(side, files):
    files = {"model.safetensors": save({QUERY: ONES}), "config.json": CONFIG} | files
    return {f"{side}/{name}": content for name, content in files.items()}


def gguf(**tokenizer):
    keys = {"general.architecture": "llama", "tokenizer.chat_template": "{{ x }}"}
    counts = ("block_count", "context_length", "embedding_length", "feed_forward_length")
    keys |= {f"llama.{name}": 1 for name in (*counts, "attention.head_count")}
    keys |= {"llama.attention.layer_norm_rms_epsilon": 0.5}
    tokenizer |= {"tokens": ["a", "😀", "a😀"], "eos_token_id": 1}
    keys |= {f"tokenizer.ggml.{name}": value for name, value in tokenizer.items()}
    return gguf_bytes(
        keys, [Tensor.of("blk.0.attn_q.weight", ONES), ramp("token_embd.weight", 3, 1)]
    )


def diff_seeds():
    special = {
        "bos_token": "<s>",
        "chat_template": "x",
        "added_tokens_decoder": {"4": {"content": "y"}},
    }
    a = checkpoint("a", {"tokenizer.json": TOKENIZER, "tokenizer_config.json": special})
    imatrix = [ramp("blk.0.attn_q.weight.in_sum2", 1, 2), ramp("blk.0.attn_q.weight.counts", 1, 1)]
    yield "merges", a | {"b": gguf(model="gpt2", pre="gpt-2", merges=["a 😀"])}
    scores = gguf(model="llama", scores=Value("f32", [0, -1, -2]))
    yield "scores", a | {"b": scores, "imatrix": gguf_bytes({}, imatrix)}
    pieces = b"\x0a\x0a\x0a\x01a\x15\x00\x00\x80\xbf\x18\x01"
    yield "pieces", a | checkpoint("b", {"tokenizer.model": pieces})
    yield "older", a | checkpoint("b", {"vocab.json": {"a": 0}, "merges.txt": b"a b\n"})

    grown = gguf(model="gpt2", pre="gpt-2", merges=["a 😀"])
    weights = {QUERY: ONES, "model.embed_tokens.weight": np.ones((4, 1), np.float32)}
    yield "grown", {"a": grown} | checkpoint("b", {"model.safetensors": save(weights)})

    norm = {f"1.{name}": ONES[0] for name in ("weight", "bias", "running_mean", "running_var")}
    parts = {f"module.h.{name}.weight": ONES for name in "qkv"}
    nodes = [node("Conv", ["x", "val_1", "val_2"], ["y"], "/0/Conv")]
    nodes.append(node("Attention", ["y", "val_3"], ["z"], domain=CONTRIB))
    graph = model_of(nodes, {"val_1": ONES, "val_2": ONES[0], "val_3": np.tile(ONES, 3)})
    yield "onnx", {"a": save({"0.weight": ONES} | norm | parts), "b": graph.SerializeToString()}
    others = {"h.qkv.weight": np.tile(ONES, (3, 1)), "1.gamma": ONES[0], "lm_head.weight": ONES}
    yield (
        "names",
        {"a": save(parts | norm | {"wte.weight": ONES}), "b": save(others | {"wte.weight": ONES})},
    )
