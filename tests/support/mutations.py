"""Random changes to a model that alter what it computes. Each writes a changed copy."""

import json
import shutil
from contextlib import contextmanager

import numpy as np
from safetensors.numpy import load_file, save_file

from support.gguf_files import Tensor, Value, write_gguf
from support.pairs import take_apart

GGML = "tokenizer.ggml."
# Every runtime reads these wherever a model has them.
GGUF_NUMBERS = (
    "rope.freq_base", "rope.dimension_count", "rope.scaling.factor", "attention.head_count",
    "attention.layer_norm_epsilon", "attention.layer_norm_rms_epsilon", "expert_used_count",
    "attention.scale", "embedding_scale", "residual_scale", "logit_scale",
    "final_logit_softcapping", "attention.relative_buckets_count",
)  # fmt: skip
CONFIG_NUMBERS = (
    "rope_theta", "factor", "partial_rotary_factor", "rms_norm_eps", "layer_norm_eps",
    "layer_norm_epsilon", "norm_eps", "norm_epsilon", "num_attention_heads", "n_head",
    "num_experts_per_tok", "attention_multiplier", "embedding_multiplier", "residual_multiplier",
    "logits_scaling", "logit_scale", "query_pre_attn_scalar", "routed_scaling_factor",
)  # fmt: skip
# The converter and the classes write these, but nothing reads them.
UNREAD = {
    "nemotron.attention.layer_norm_rms_epsilon", "t5.attention.layer_norm_epsilon",
    "t5encoder.attention.layer_norm_epsilon", "nemotron_h.routed_scaling_factor",
    "nemotron_h.num_experts_per_tok", "mamba.num_attention_heads", "mamba2.num_attention_heads",
    "falcon_mamba.num_attention_heads",
}  # fmt: skip


@contextmanager
def edited_json(path):
    content = json.loads(path.read_text())
    yield content
    path.write_text(json.dumps(content))


def copy_folder(folder, copy):
    shutil.rmtree(copy, ignore_errors=True)
    return shutil.copytree(folder, copy, copy_function=shutil.copyfile)


def other_number(number):
    return number + 1 if isinstance(number, int) else number * 1.25


def change_arrays(arrays, chance):
    """Changes one value, or exchanges, drops or renames tensors. Returns what it did."""
    weights = [name for name, array in arrays.items() if array.dtype == "f4" and array.size > 1]
    name = chance.choice(weights)
    twins = [other for other in weights if arrays[other].shape == arrays[name].shape]
    twins = [other for other in twins if not np.array_equal(arrays[other], arrays[name])]
    kind = chance.choice(["one value", "scale", "nan", "drop", "rename", *["swap"] * bool(twins)])
    if kind == "swap":
        other = chance.choice(twins)
        arrays[name], arrays[other] = arrays[other], arrays[name]
    elif kind in ("drop", "rename"):
        array = arrays.pop(name)
        arrays |= {name + "_old": array} if kind == "rename" else {}
    else:
        array = arrays[name] = arrays[name] * np.float32(1.01 if kind == "scale" else 1)
        step = np.nan if kind == "nan" else 0.01 * np.linalg.norm(array)
        array.flat[chance.randrange(array.size)] += step
    return f"{kind} of {name}"


def swap_two(items, places, chance):
    first, second = chance.sample(places, 2)
    items[first], items[second] = items[second], items[first]


def change_gguf_tokenizer(keys, chance):
    tokens, types = keys[GGML + "tokens"].content, keys[GGML + "token_type"].content
    ordinary = [i for i, kind in enumerate(types) if kind == 1]
    edits = {
        "tokens": lambda: swap_two(tokens, ordinary, chance),
        "type": lambda: types.__setitem__(chance.choice(ordinary), 4),
        "template": lambda: keys.update({"tokenizer.chat_template": "{{ messages }}"}),
    }
    if GGML + "merges" in keys:
        merges = keys[GGML + "merges"].content
        edits["merge order"] = lambda: swap_two(merges, range(len(merges)), chance)
        edits["lost merge"] = lambda: merges.pop(chance.randrange(len(merges)))
        others = {"gpt-2", "llama-bpe", "qwen2", "default", "unheard-of"}
        pre = keys[GGML + "pre"].content
        others -= {pre, "default" if pre == "gpt-2" else pre, "llama-bpe" if pre == "glm4" else pre}
        edits["pre"] = lambda: keys.update({GGML + "pre": chance.choice(sorted(others))})
    if GGML + "scores" in keys:
        scores = keys[GGML + "scores"].content
        word = chance.choice([i for i in ordinary[5:] if len(tokens[i].strip("▁")) > 1])
        edits["score"] = lambda: scores.__setitem__(word, 1.0)
    if keys[GGML + "model"].content != "bert":
        adds = keys.get(GGML + "add_bos_token", Value("bool", False)).content
        edits["add_bos"] = lambda: keys.update({GGML + "add_bos_token": not adds})
        for name in ("bos", "eos"):
            key = f"{GGML}{name}_token_id"
            edits[name] = lambda key=key: keys.update({key: chance.choice(ordinary)})
    kind = chance.choice(sorted(edits))
    edits[kind]()
    return kind


def changed_gguf(model, path, part, chance):
    """`part` is "tensors", "config" or "tokenizer". Returns what was changed."""
    keys, tensors = take_apart(model)
    if part == "tensors":
        arrays = {name: tensor.data for name, tensor in tensors.items()}
        what = change_arrays(arrays, chance)
        tensors = {name: Tensor.of(name, a) for name, a in arrays.items()}
    elif part == "config":
        numbers = [key for key in keys if key.endswith(GGUF_NUMBERS) and key not in UNREAD]
        what = chance.choice([key for key in numbers if np.all(keys[key].content)])
        old = keys[what].content
        keys[what].content = (
            [*map(other_number, old)] if isinstance(old, list) else other_number(old)
        )
    else:
        what = change_gguf_tokenizer(keys, chance)
    write_gguf(path, keys, list(tensors.values()))
    return what


def places_of_numbers(config):
    for name, value in config.items():
        if isinstance(value, dict):
            yield from places_of_numbers(value)
        elif name in CONFIG_NUMBERS and value:
            yield config, name


def change_tokenizer_json(tokenizer, config, chance):
    vocab, merges = tokenizer["model"]["vocab"], tokenizer["model"].get("merges")
    words = [word for word in vocab if word.isalpha()]
    added = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    word = chance.choice(words)
    edits = {
        "ids": lambda: swap_two(vocab, words, chance),
        "added": lambda: tokenizer["added_tokens"].append(
            added | {"id": vocab[word], "content": word, "special": False}
        ),
        "normalizer": lambda: tokenizer.update(normalizer={"type": "NFKD"}),
        "pre": lambda: tokenizer.update(pre_tokenizer={"type": "Whitespace"}),
        "template": lambda: config.update(chat_template="{{ messages }}"),
    }
    if merges:
        late = [i for i, pair in enumerate(merges) if len("".join(pair).strip("▁")) > 1][5:]
        edits["merge order"] = lambda: merges.insert(0, merges.pop(chance.choice(late)))
        edits["lost merge"] = lambda: merges.pop(chance.choice(late))
        edits["eos"] = lambda: config.update(eos_token=config["bos_token"])
    kind = chance.choice(sorted(edits))
    edits[kind]()
    return kind


def changed_folder(folder, copy, part, chance):
    """The same for a checkpoint."""
    copy_folder(folder, copy)
    if part == "tensors":
        arrays = load_file(copy / "model.safetensors")
        what = change_arrays(arrays, chance)
        save_file(arrays, copy / "model.safetensors")
        return what
    if part == "config":
        with edited_json(copy / "config.json") as config:
            places = places_of_numbers(config)
            owner, name = chance.choice(
                [each for each in places if f"{config['model_type']}.{each[1]}" not in UNREAD]
            )
            owner[name] = other_number(owner[name])
        return name
    with (
        edited_json(copy / "tokenizer.json") as tokenizer,
        edited_json(copy / "tokenizer_config.json") as config,
    ):
        return change_tokenizer_json(tokenizer, config, chance)
