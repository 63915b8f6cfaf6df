"""views/hf.*. tests/real/test_transformers.py loads them."""

import json
import math
import os
import stat
import subprocess

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file

from support import quantized
from support.gguf_files import Value, ramp, write_gguf
from support.hf_files import tiny_llama
from support.program import DEADLINE_SECONDS, cat, mounted, preloading, run
from support.safetensors_files import write_json, write_shards, write_weights
from support.torch_files import floats
from support.tree import assert_same_bits, raises_eio, read_f32

PLAIN_FILES = ["config.json", "model.safetensors"]
TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json"]
GENERATION = "generation_config.json"
BPE = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "ab"], "merges": ["a b"]}
SENTENCEPIECE = {"model": "llama", "tokens": ["<unk>", "<s>", "a", "aa"], "scores": [0.0] * 4}
WORDPIECE = {"model": "bert", "tokens": ["[UNK]", "[CLS]", "[SEP]", "▁a", "b"]}


def listing(model, folder, *flags):
    return run("ls", *flags, model, folder).stdout.decode().split()


def notes(model, *flags):
    lines = run("info", *flags, model).stdout.decode().splitlines()
    return "\n".join(line for line in lines if line.startswith("views/hf.f32 and views/hf.bf16 "))


def document(model, name):
    return json.loads(cat(model, f"views/hf.f32/{name}"))


def with_tokenizer(folder, keys, **layout):
    named = {f"tokenizer.ggml.{name}": value for name, value in keys.items() if value is not None}
    return tiny_llama(folder / "m.gguf", named, **layout)


def checkpoint(folder, config=(), files=()):
    write_weights(folder / "model.safetensors", {"lm_head.weight": floats(2, 3)})
    write_json(folder / "config.json", {"model_type": "llama", **dict(config)})
    for name, content in dict(files).items():
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("options", ["", "names=hf,threads=16"])
def test_a_gguf_gives_the_tensors_of_its_original(mount, samples, options):
    pair = samples / "pairs/llama3_tied"
    root = mount(pair / "model.gguf", options)
    expected = load_file(pair / "hf/model.safetensors")
    for name, dtype in {"f32": np.float32, "bf16": ml_dtypes.bfloat16, "f16": np.float16}.items():
        folder = root / f"views/hf.{name}"
        assert os.listdir(folder) == sorted([*PLAIN_FILES, *TOKENIZER_FILES, GENERATION])  # noqa: PTH208
        assert all(len(path.read_bytes()) == path.stat().st_size for path in folder.iterdir())
        config = json.loads((folder / "config.json").read_text())
        assert config["dtype"] == config["torch_dtype"] == np.dtype(dtype).name
        tensors = load_file(folder / "model.safetensors")
        assert tensors.keys() == expected.keys()
        for key, values in tensors.items():
            assert values.dtype == dtype
            assert_same_bits(values, expected[key].astype(dtype))
    assert not (root / "warnings.txt").read_text()


@pytest.mark.parametrize("name", ["llama", "gemma", "bert", "qwen2", "gpt_oss", "llama3_tied"])
def test_a_tokenizer_has_the_parts_of_its_original(samples, name):
    pair = samples / "pairs" / name
    ours = document(pair / "model.gguf", "tokenizer.json")
    theirs = json.loads((pair / "hf/tokenizer.json").read_text())
    assert ours["model"]["type"] == theirs["model"]["type"]
    added = {token["content"]: token["id"] for token in ours["added_tokens"]}
    assert ours["model"]["vocab"] == theirs["model"]["vocab"] | added
    assert [(token["id"], token["special"]) for token in ours["added_tokens"]] == [
        (token["id"], token["special"]) for token in theirs["added_tokens"] if token["id"] < 384
    ]
    # The merges that make one token may come in any order.
    merges = [merge.split(" ") for merge in ours["model"].get("merges", [])]
    assert sorted(merges) == sorted(theirs["model"].get("merges", []))
    assert list(map("".join, merges)) == list(map("".join, theirs["model"].get("merges", [])))
    if theirs["post_processor"]:
        assert ours["post_processor"] == theirs["post_processor"]
    if name in ("qwen2", "gpt_oss", "llama3_tied"):
        split = theirs["pre_tokenizer"]["pretokenizers"][0]
        assert ours["pre_tokenizer"]["pretokenizers"][0] == split
        assert ours["normalizer"] == theirs["normalizer"]

    config = document(pair / "model.gguf", "tokenizer_config.json")
    original = json.loads((pair / "hf/tokenizer_config.json").read_text())
    for key in ("chat_template", "bos_token", "eos_token", "cls_token", "sep_token"):
        assert config.get(key) == original.get(key)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({}, "no vocabulary"),
        (BPE | {"tokens": [1, 2]}, "no vocabulary"),
        (BPE | {"model": "t5"}, '"t5", which is not supported'),
        (BPE | {"pre": "new\n"}, "the pre-tokenizer new%0A is not known"),
        (BPE | {"pre": "gpt"}, "the pre-tokenizer gpt is not known"),
        (BPE | {"pre": None}, "does not name its pre-tokenizer"),
        (BPE | {"merges": None}, "no merges"),
        *((BPE | {"merges": [merge]}, "does not fit") for merge in ("b a", "ab", " ab", "a  b")),
        (BPE | {"token_type": [1, 1]}, "no known type for token 2"),
        (BPE | {"token_type": [1, 9, 1]}, "no known type for token 1"),
        (SENTENCEPIECE | {"scores": [0.0, 0.0, math.nan, 0.0]}, "no score for token 2"),
        (SENTENCEPIECE | {"tokens": ["a" * 1025]}, "limit of 1024 bytes"),
        (SENTENCEPIECE | {"metaspace.prepend_scheme": "last"}, "scheme last is not known"),
        (WORDPIECE | {"tokens": ["▁a"]}, "no token for unknown words"),
    ],
)
def test_a_tokenizer_that_is_not_known_is_left_out(tmp_path, keys, reason):
    model = with_tokenizer(tmp_path, keys)
    assert listing(model, "views/hf.bf16") == PLAIN_FILES
    assert reason in notes(model).partition("have no tokenizer: ")[2]
    assert not cat(model, "warnings.txt")


@pytest.mark.parametrize(
    ("keys", "telling", "assumed"),
    [
        (BPE | {"pre": "qwen2"}, {"normalizer.nfc": False}, "text is normalized to NFC"),
        (SENTENCEPIECE, {"add_bos_token": False}, "starts with the BOS token"),
        (SENTENCEPIECE, {"metaspace.prepend_scheme": "first"}, "a space is put before"),
        (WORDPIECE, {"normalizer.lowercase": False}, "loses its capitals"),
        (WORDPIECE | {"tokens": ["[UNK]", "▁A"]}, {"normalizer.lowercase": True}, "keeps its"),
    ],
)
def test_what_the_keys_do_not_tell_is_said(tmp_path, keys, telling, assumed):
    model = with_tokenizer(tmp_path, keys)
    guessed = document(model, "tokenizer.json")
    assert assumed in notes(model)
    model = with_tokenizer(tmp_path, keys | telling)
    assert document(model, "tokenizer.json") != guessed
    assert assumed not in notes(model)


@pytest.mark.parametrize("layout", [{}, {"big_endian": True}, {"version": 1}])
def test_odd_tokens_keep_their_ids(tmp_path, layout):
    tokens = ['"', "\\", '"\\', "x", b"\xff", "x", "\0\n$s'", "[PAD7]"]
    keys = {"tokens": tokens, "merges": ['" \\'], "token_type": Value("i32", [1] * 7 + [5])}
    model = with_tokenizer(tmp_path, BPE | keys | {"eos_token_id": 99}, **layout)
    written = document(model, "tokenizer.json")["model"]
    assert list(written["vocab"].values()) == list(range(7))
    assert all(written["vocab"][tokens[number]] == number for number in (0, 1, 2, 5, 6))
    assert written["merges"] == ['" \\']
    assert document(model, "tokenizer_config.json")["eos_token"] is None
    assert "repeated or not UTF-8 are never used (2)" in notes(model)


def test_an_ordinary_token_is_never_made_special(tmp_path):
    keys = {"tokens": [*BPE["tokens"], "<end>"], "padding_token_id": 0, "eos_token_id": 3}
    model = with_tokenizer(tmp_path, BPE | keys)
    assert [token["id"] for token in document(model, "tokenizer.json")["added_tokens"]] == [3]
    config = document(model, "tokenizer_config.json")
    assert (config["pad_token"], config["eos_token"]) == (None, "<end>")
    assert "padding_token_id names no special token" in notes(model)


@pytest.mark.parametrize(
    ("texts", "keys", "ends"),
    [
        (["<|im_end|>", "<e>", "<|endoftext|>"], {"eos_token_id": 4}, [4, 3, 5]),
        (["<a>", "<b>", "<c>"], {"eot_token_id": 3, "eom_token_id": 5, "eos_token_id": 9}, [3, 5]),
        (["<|fim_pad|>", "<|file_sep|>", "<p>"], {"fim_pad_token_id": 5}, [5, 4]),
        (["<|end|>", "<|return|>"], {}, [3, 4]),
        (["<|end|>", "<|return|>", "<|call|>"], {"eos_token_id": 3}, [4, 5]),
        (["</s>", "<|tool_response>"], {"pre": "unknown"}, [4]),
    ],
)
def test_every_token_that_ends_a_turn(tmp_path, texts, keys, ends):
    """tests/real compares them with llama.cpp's."""
    keys = BPE | keys | {"tokens": BPE["tokens"] + texts, "bos_token_id": 1}
    model = with_tokenizer(tmp_path, keys | {"suppress_tokens": Value("i32", [2, -1, 99])})
    expected = {"bos_token_id": 1, "eos_token_id": ends, "suppress_tokens": [2]}
    assert document(model, GENERATION) == expected


@pytest.mark.parametrize(("kind", "mode"), [(1, "mean_tokens"), (2, "cls_token"), (3, "lasttoken")])
def test_the_pooling_of_a_gguf(tmp_path, kind, mode):
    model = tiny_llama(tmp_path / "m.gguf", {"llama.pooling_type": kind})
    assert [module["path"] for module in document(model, "modules.json")] == ["", "1_Pooling"]
    pooling = document(model, "1_Pooling/config.json")
    assert [name for name in pooling if pooling[name] is True] == [f"pooling_mode_{mode}"]


def test_a_bpe_over_characters(tmp_path):
    written = document(with_tokenizer(tmp_path, BPE | {"pre": "sarvam-moe"}), "tokenizer.json")
    assert written["model"]["byte_fallback"]
    assert written["normalizer"]["type"] == "Replace"
    assert written["pre_tokenizer"] is None


def test_named_chat_templates(tmp_path):
    keys = {f"tokenizer.ggml.{name}": value for name, value in BPE.items()}
    keys |= {"tokenizer.chat_template": "{{ 'a' }}\n", "tokenizer.chat_templates": ["rag"]}
    model = tiny_llama(tmp_path / "m.gguf", keys | {"tokenizer.chat_template.rag": "b"})
    assert document(model, "tokenizer_config.json")["chat_template"] == [
        {"name": "default", "template": "{{ 'a' }}\n"},
        {"name": "rag", "template": "b"},
    ]


def test_a_checkpoint_keeps_its_own_files(mount, tmp_path):
    names = ["chat_template.jinja", "merges.txt", "preprocessor_config.json", "tokenizer.model"]
    files = {name: name.encode() for name in [*names, "modeling.py"]} | {"vocab.txt": b""}
    files["tokenizer.json"] = np.random.default_rng(1).bytes(3_000_000)
    inner = {"dtype": "float16", "id2label": {"dtype": "x"}, "quantization_config": None}
    config = {"torch_dtype": "float16", "limit": [0.0, math.inf], "big": 2**70, "é": "\n", "no": {}}
    model = checkpoint(tmp_path, config | {"text_config": inner}, files)
    folder = mount(model) / "views/hf.bf16"
    assert os.listdir(folder) == sorted([*files, *PLAIN_FILES])  # noqa: PTH208
    assert {name: (folder / name).read_bytes() for name in files} == files
    assert json.loads((folder / "config.json").read_text()) == config | {
        "model_type": "llama",
        "text_config": {"dtype": "bfloat16", "id2label": {"dtype": "x"}},
        "dtype": "bfloat16",
        "torch_dtype": "bfloat16",
    }
    assert not notes(model)


@pytest.mark.parametrize("case", ["gptq-4", "fp8-blocks", "bnb-nf4", "ct-4", "mlx-4"])
def test_a_quantized_checkpoint_becomes_plain(mount, tmp_path, case):
    module = quantized.load(case)
    module.write(tmp_path)
    folder = mount(tmp_path) / "views/hf.f32"
    assert "quant" not in (folder / "config.json").read_text()
    (values,) = load_file(folder / "model.safetensors").values()
    assert_same_bits(values, read_f32(folder.parents[1] / "tensors" / module.name))
    assert "as stored" in notes(tmp_path, "-o", "stored").partition("are absent: ")[2]


def test_an_adapter_is_merged_in(samples, tmp_path):
    pair = samples / "pairs/llama"
    expected = load_file(pair / "hf/model.safetensors") | load_file(
        pair / "merged/lora.safetensors"
    )
    for base in (pair / "hf", pair / "model.gguf"):
        flags = ("--lora", pair / "lora")
        assert listing(base, "views/hf.f32", *flags) == listing(base, "views/hf.f32")
        (tmp_path / "w").write_bytes(cat(base, "views/hf.f32/model.safetensors", *flags))
        merged = load_file(tmp_path / "w")
        assert merged.keys() == expected.keys()
        for name, values in merged.items():
            np.testing.assert_allclose(values, expected[name], atol=1e-5)


def test_absence_is_explained_and_is_no_warning(tmp_path):
    folder = checkpoint(tmp_path / "checkpoint")
    write_shards(tmp_path / "bare", [{"w": floats(2)}])
    write_json(tmp_path / "pipeline/model_index.json", {"unet": ["diffusers", "UNet"]})
    checkpoint(tmp_path / "pipeline/unet")
    unknown = write_gguf(tmp_path / "a.gguf", {"general.architecture": "new"}, [ramp("w", 2)])
    for model, flags, reason in [
        (unknown, [], "new"),
        (tiny_llama(tmp_path / "b.gguf", more=[ramp("blk.0.odd.weight", 2)]), [], "blk.0.odd"),
        (tmp_path / "bare", [], "config.json"),
        (tmp_path / "pipeline", [], "config.json"),
        (folder / "model.safetensors", [], "folder"),
        (folder, ["--minus", folder], "difference"),
    ]:
        assert not [name for name in listing(model, "views", *flags) if name.startswith("hf")]
        assert reason in notes(model, *flags).partition("are absent: ")[2]
        assert not cat(model, "warnings.txt", *flags)


def test_a_tensor_that_the_index_lists_may_not_be_missing(tmp_path):
    [shard] = write_shards(tmp_path, [{"a": floats(2), "b": floats(2)}])
    write_json(tmp_path / "config.json", {"model_type": "llama"})
    write_weights(shard, {"a": floats(2)})
    assert "index lists are missing" in notes(tmp_path).partition("are absent: ")[2]


def test_weights_that_stay_quantized_make_no_folder(tmp_path):
    model = checkpoint(tmp_path, {"quantization_config": {"quant_method": "new"}})
    assert "hf.f32" not in listing(model, "views")
    assert "not applied" in notes(model).partition("are absent: ")[2]


def test_a_file_that_cannot_be_opened_is_left_out(tmp_path):
    (checkpoint(tmp_path) / "tokenizer.json").symlink_to("nowhere")
    (tmp_path / "vocab.txt").mkdir()
    assert listing(tmp_path, "views/hf.f32") == PLAIN_FILES
    assert "have no tokenizer.json: " in notes(tmp_path)
    assert "have no vocab.txt: " in notes(tmp_path)


def test_a_private_file_stays_private(mount, tmp_path):
    for path in checkpoint(tmp_path, files={"vocab.txt": b"secret"}).iterdir():
        path.chmod(0o600 if path.name == "vocab.txt" else 0o644)
    assert stat.S_IMODE((mount(tmp_path) / "views/hf.f32/vocab.txt").stat().st_mode) == 0o600


def test_a_changed_side_file_fails_alone(serve, tmp_path):
    daemon = serve(checkpoint(tmp_path, files={"tokenizer.json": b"{}"}))
    (tmp_path / "tokenizer.json").write_text("{  }")
    for name in ("hf.f32/tokenizer.json", "rows/lm_head.weight.tsv"):
        with raises_eio():
            (daemon.root / "views" / name).read_bytes()
    assert "tokenizer.json: the file has changed" in daemon.log()
    assert load_file(daemon.root / "views/hf.f32/model.safetensors")


def test_a_stalled_tokenizer_holds_up_only_its_readers(fuse, tmp_path):
    """Only child processes touch the mount, so that a failure cannot leave pytest stuck."""

    def output(*command):
        return subprocess.check_output(command, timeout=DEADLINE_SECONDS)

    text = b'{"model": {"vocab": {"x": 0, "y": 1}}}'
    model, flag = (
        checkpoint(tmp_path.resolve() / "m", files={"tokenizer.json": text}),
        tmp_path / "f",
    )
    program = preloading("stall", STALL_FLAG=flag, STALL_FILES=f":{model}/tokenizer.json:")
    with mounted(model, tmp_path / "root", "threads=1", program) as daemon:
        flag.touch()
        views = daemon.root / "views"
        paths = [views / "hf.f32/tokenizer.json", views / "rows/lm_head.weight.tsv"] * 3
        readers = [subprocess.Popen(["cat", path], stdout=subprocess.PIPE) for path in paths]
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                readers[-1].wait(0.2)
            assert b"lm_head.weight.tsv" in output("ls", "-R", daemon.root)
            assert b" %d " % len(text) in output("ls", "-l", views / "hf.bf16")
            assert output("cat", daemon.root / "metadata/config.model_type.txt") == b"llama\n"
            assert b"lm_head" in output("cat", views / "hf.f32/model.safetensors")
        finally:
            flag.unlink()
            results = [reader.communicate(timeout=DEADLINE_SECONDS)[0] for reader in readers]
        assert results == [text, cat(model, "views/rows/lm_head.weight.tsv")] * 3
        assert int(output("stat", "-c%s", paths[1])) == len(results[1])
