"""Configs, tokenizers and chat templates, which `weightfs diff` compares by meaning."""

import json

import numpy as np
import pytest

from support.figures import changed_settings, diff_json
from support.gguf_files import Tensor, Value, write_gguf
from support.mutations import copy_folder, edited_json
from support.pairs import take_apart
from support.program import run
from support.safetensors_files import write_json, write_weights

GGML = "tokenizer.ggml."
WEIGHTS = {"w": np.ones(2, np.float32)}
BPE = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2, "ba": 3}, "merges": ["a b", "b a"]}


@pytest.fixture
def folders(tmp_path):
    def folders(a, b):
        """Each is the files of a folder by name, as bytes or as the content of a JSON file."""
        for side, files in ("a", a), ("b", b):
            (tmp_path / side).mkdir(exist_ok=True)
            write_weights(tmp_path / side / "model.safetensors", WEIGHTS)
            for name, content in ({"config.json": {"model_type": "llama"}} | files).items():
                path = tmp_path / side / name
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(content) if isinstance(content, bytes) else write_json(
                    path, content
                )
        return tmp_path / "a", tmp_path / "b"

    return folders


@pytest.fixture
def edited(samples, tmp_path):
    def edited(name, changes):
        """A sample's original, and its GGUF with these keys. None removes one."""
        keys, tensors = take_apart(samples / "pairs" / name / "model.gguf")
        keys = {key: value for key, value in (keys | changes).items() if value is not None}
        gguf = write_gguf(tmp_path / "edited.gguf", keys, list(tensors.values()))
        return samples / "pairs" / name / "hf", gguf

    return edited


def test_a_gguf_with_the_usual_mistakes(edited):
    template = "{% for m in messages %}{{ m['role'] }}; {{ m['content'] }}"
    changes = {"qwen2.rope.freq_base": 1e4, GGML + "eos_token_id": 380, GGML + "pre": "gpt-2"}
    pair = edited("qwen2", changes | {"tokenizer.chat_template": template})
    found = changed_settings(*pair)
    assert set(found) == {"rope_theta", "eos_token_id", "chat_template", "pre_tokenizer"}
    assert (found["rope_theta"], found["eos_token_id"]) == ((50000, 10000), (381, 380))
    report = run("diff", *pair, status=1).stdout.decode()
    assert "first differ at offset 38, in line 1" in report
    assert report.index("- rope_theta: 50000") < report.index("Keys only in")
    run("diff", "--tsv", *pair)


def test_a_window_that_gguf_cannot_hold_is_only_listed(samples, edited):
    for changes in {}, {"llama.context_length": 128}:
        [comparison] = diff_json(*edited("mistral", changes), status=0)
        assert comparison["not_held"] == [{"name": "sliding_window", "a": 128, "b": None}]
    assert "max_position_embeddings" in changed_settings(
        *edited("mistral", {"llama.context_length": 64})
    )
    assert "layer_types" in changed_settings(
        *edited("gemma3_text", {"gemma3.attention.sliding_window": None})
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"llama.attn_logit_softcapping": 5.0}, "attn_logit_softcapping may change the outputs"),
        ({GGML + "pre": "unheard-of"}, "the pre-tokenizer unheard-of is not known"),
        ({GGML + "pre": None}, "does not name its pre-tokenizer"),
    ],
)
def test_what_is_not_understood_is_unknown_across_formats_and_compared_within(
    edited, changes, cause
):
    original, gguf = edited("llama3_tied", changes)
    [comparison] = diff_json(original, gguf, status=2)
    assert comparison["verdict"] == "unknown"
    assert cause in comparison["unread"][0]
    assert changed_settings(original.with_name("model.gguf"), gguf)
    run("diff", gguf, gguf)


def test_keys_of_an_unknown_architecture_are_its_settings(tmp_path):
    def model(name, **keys):
        keys = {"general.architecture": "x", "general.name": name, "x.n": 1} | keys
        return write_gguf(tmp_path / name, keys, [Tensor.of("w", WEIGHTS["w"])])

    assert not changed_settings(model("a"), model("b", **{"x.n": Value("u64", 1)}), status=0)
    assert changed_settings(model("a"), model("b", **{"x.n": 2, "x.causal": False})) == {
        "x.causal": (None, False),
        "x.n": (1, 2),
    }


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({}, {"rope_theta": 10000.0, "mlp_bias": False, "head_dim": 8, "x": None}, {}),
        ({"dtype": "float32"}, {"torch_dtype": "bfloat16", "attention_dropout": 0.1}, {}),
        ({"rope_theta": 5e5}, {"rope_parameters": {"rope_theta": 500000, "type": "default"}}, {}),
        ({"hidden_act": "swish", "layer_types": ["full_attention"] * 2}, {}, {}),
        ({"sliding_window": 9, "use_sliding_window": False}, {"sliding_window": None}, {}),
        ({}, {"rope_theta": 5e5}, {"rope_theta": (10000, 500000)}),
        ({"attention_bias": True}, {}, {"attention_bias": (True, False)}),
        ({"never_seen": 2}, {}, {"never_seen": (2, None)}),
        ({}, {"model_type": "gemma", "rms_norm_eps": 1e-6, "hidden_act": "silu",
              "tie_word_embeddings": False}, {"model_type": ("llama", "gemma")}),
        ({"rope_theta": 1, "rope_parameters": {"rope_theta": 2}}, {"rope_theta": 1},
         {"rope_theta": (2, 1)}),
        ({"vision_config": {"patch_size": 14}}, {"vision_config": {"patch_size": 16}},
         {"vision_config.patch_size": (14, 16)}),
        ({"model_type": "llava", "text_config": {"model_type": "llama", "rope_theta": 3}},
         {"rope_theta": 4}, {"rope_theta": (3, 4)}),
    ],
)  # fmt: skip
def test_configs(folders, a, b, expected):
    pair = folders(*({"config.json": {"model_type": "llama"} | each} for each in (a, b)))
    assert changed_settings(*pair, status=int(bool(expected))) == expected


def split(pattern, **more):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"} | more


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({}, {"model": BPE | {"merges": [["a", "b"], ["b", "a"]], "dropout": None}}, {}),
        ({"pre_tokenizer": split(r"\p{N}{1}|\s+")}, {"pre_tokenizer": split(r"\p{N}|[\s]+")}, {}),
        ({"pre_tokenizer": split(r"\p{N}")},
         {"pre_tokenizer": {"type": "Digits", "individual_digits": True}}, {}),
        ({}, {"model": BPE | {"merges": ["b a", "a b"]}}, {"merges": ("a b", "b a")}),
        ({}, {"model": BPE | {"vocab": {"a": 0, "b": 1, "ba": 2, "😀\n": 3}}},
         {"vocab": ({"2": "ab", "3": "ba"}, {"2": "ba", "3": "😀\n"})}),
        ({}, {"added_tokens": [{"id": 3, "content": "ba", "special": True, "lstrip": True}]},
         {"added_tokens": ({"3": "ordinary"}, {"3": "added special lstrip"})}),
        ({"pre_tokenizer": split("'s| ")}, {"pre_tokenizer": split("'s|'xyz| ")},
         {"pre_tokenizer": ("Split('s| ) ", "Split('s|'xyz| ) ")}),
        ({}, {"normalizer": {"type": "NFC"}}, {"normalizer": ("", "NFC()")}),
        ({"model": {"vocab": [["a", -1.0], ["b", -2.0]]}},
         {"model": {"vocab": [["a", -1.0], ["b", -0.5]]}}, {"scores": ({"1": -2}, {"1": -0.5})}),
    ],
)  # fmt: skip
def test_tokenizers(folders, a, b, expected):
    pair = folders(*({"tokenizer.json": {"model": BPE} | each} for each in (a, b)))
    assert changed_settings(*pair, status=int(bool(expected))) == expected
    run("diff", *pair, status=int(bool(expected)))


def test_older_files_of_a_vocabulary(folders, samples, tmp_path):
    older = {"vocab.json": BPE["vocab"], "merges.txt": b"#version: 0.2\r\na b\r\nb a\r\n"}
    assert not changed_settings(*folders(older, {"tokenizer.json": {"model": BPE}}), status=0)
    assert set(changed_settings(*folders(older | {"merges.txt": b"a b\n"}, {}))) == {"merges"}

    pair = samples / "pairs/llama"
    copy = copy_folder(pair / "hf", tmp_path / "copy")
    (copy / "tokenizer.json").unlink()
    for other in "hf", "model.gguf":
        assert not changed_settings(copy, pair / other, status=0)
    assert "vocab" in changed_settings(copy, samples / "pairs/gemma/model.gguf")


def test_a_tokenizer_that_cannot_be_read_is_never_the_same_as_another(folders):
    broken = {"tokenizer.json": json.dumps({"model": BPE}).encode()[:-9]}
    run("diff", *folders(broken, broken))
    assert "tokenizer.json" in changed_settings(
        *folders(broken, {"tokenizer.json": {"model": BPE}})
    )


def test_where_generation_ends(samples, folders, tmp_path):
    ends = [{"generation_config.json": {"eos_token_id": ids}} for ids in ([1, 2], [2, 1], 1)]
    assert not changed_settings(*folders(ends[0], ends[1]), status=0)
    assert changed_settings(*folders(ends[0], ends[2])) == {"eos_token_id": ([1, 2], 1)}

    copy = copy_folder(samples / "pairs/llama/hf", tmp_path / "copy")
    with edited_json(copy / "config.json") as config:
        config["eos_token_id"] = 7
    assert changed_settings(copy, samples / "pairs/llama/model.gguf") == {"eos_token_id": (7, 2)}


def test_other_files_that_decide_the_outputs(folders):
    def files(mean, pooling, code):
        return {
            "preprocessor_config.json": {"image_mean": [mean], "transformers_version": str(code)},
            "1_Pooling/config.json": {"pooling_mode_cls_token": pooling},
            "modeling_x.py": code,
        }

    found = changed_settings(*folders(files(0.5, True, b"a"), files(0.4, False, b"b")))
    assert set(found) == {
        "preprocessor_config.json.image_mean",
        "1_Pooling/config.json.pooling_mode_cls_token",
        "modeling_x.py",
    }


def test_bare_weights_hold_no_settings(samples, tmp_path):
    original = samples / "pairs/llama/hf"
    bare = tmp_path / "bare.safetensors"
    bare.write_bytes((original / "model.safetensors").read_bytes())
    [comparison] = diff_json(original, bare, "--tolerance", 0, status=0)
    assert [each["name"] for each in comparison["not_held"]] == ["config", "tokenizer"]


def test_the_strength_of_an_adapter_is_a_setting(samples, tmp_path):
    copy = copy_folder(samples / "pairs/llama/lora", tmp_path / "copy")
    with edited_json(copy / "adapter_config.json") as config:
        config |= {"lora_alpha": 12, "lora_dropout": 0.5}
    assert changed_settings(samples / "pairs/llama/lora", copy) == {
        "adapter_config.lora_alpha": (6, 12)
    }
