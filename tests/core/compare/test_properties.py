"""The two promises of `weightfs diff`, on models that llama.cpp's converter wrote.

A faithful conversion has the status 0, and any change to what a model computes has another.
tests/real/test_verdicts.py lets transformers and tokenizers say which changes those are.
"""

import json
import random
import subprocess

import pytest
from safetensors.numpy import load_file

from support.figures import diff_json
from support.mutations import changed_folder, changed_gguf, copy_folder, edited_json
from support.pairs import PAIRS, write_pair
from support.program import PROGRAM, cat, run
from support.torch_files import tensor_of, write_zip

# The converter drops BERT's pooler.
GATE = ["--tolerance", 1e-6, "--exclude", "pooler.*"]
SAMPLES = [
    "bert", "deepseek_v3", "gemma", "gemma3_text", "glm4", "gpt2", "gpt_neox", "gpt_oss", "granite",
    "llama", "llama3_tied", "llama_bias", "mamba", "mistral", "mixtral", "olmo2", "phi3", "qwen2",
    "qwen3", "qwen3_5_text", "qwen3_moe", "qwen3_next", "starcoder2",
]  # fmt: skip


def assert_same(a, b):
    for first, second in (a, b), (b, a):
        command = [PROGRAM, "diff", *map(str, GATE), first, second]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr


def assert_changes_show(gguf, folder, parts, seed, scratch):
    """Each changed model is compared with the unchanged one of both formats, in one run."""
    chance = random.Random(seed)
    for part in parts:
        for change, model, copy in (changed_gguf, gguf, "b.gguf"), (changed_folder, folder, "b"):
            what = change(model, scratch / copy, part, chance)
            if "pooler" in what:
                continue
            command = [PROGRAM, "diff", "--json", *map(str, GATE), scratch / copy, gguf, folder]
            result = subprocess.run(command, capture_output=True, check=False)
            verdicts = [each["verdict"] for each in json.loads(result.stdout)["comparisons"]]
            assert "same" not in verdicts, f"{copy}: {what}: {verdicts}"
            assert result.returncode in (1, 2)


@pytest.mark.parametrize("name", PAIRS)
def test_every_family_equals_its_conversion(tmp_path, name):
    assert_same(*write_pair(name, tmp_path))


@pytest.mark.parametrize("name", PAIRS)
def test_a_change_shows_in_every_family(tmp_path, name):
    gguf, folder = write_pair(name, tmp_path)
    assert_changes_show(gguf, folder, ["tensors", "config"], name, tmp_path)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_equals_its_conversion_and_the_way_back(samples, tmp_path, name):
    gguf, folder = samples / "pairs" / name / "model.gguf", samples / "pairs" / name / "hf"
    assert_same(gguf, folder)
    for file in run("ls", gguf, "views/hf.f32").stdout.decode().split():
        (tmp_path / file).write_bytes(cat(gguf, f"views/hf.f32/{file}"))
    assert_same(gguf, tmp_path)
    run("diff", "--quantize", "Q8_0", "--tolerance", 0.02, gguf)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_equals_itself_saved_another_way(samples, tmp_path, name):
    """A pickle of a wrapped model, and JSON that is sorted, escaped and without its defaults."""
    folder = samples / "pairs" / name / "hf"
    copy = copy_folder(folder, tmp_path / "copy")
    arrays = load_file(copy / "model.safetensors")
    (copy / "model.safetensors").unlink()
    write_zip(copy / "pytorch_model.bin", {f"module.{k}": tensor_of(a) for k, a in arrays.items()})
    with edited_json(copy / "config.json") as config:
        rope = config.get("rope_parameters", {})
        if "rope_theta" in rope:
            config["rope_theta"] = rope.pop("rope_theta")
            config["rope_scaling"] = config.pop("rope_parameters")
        config |= {"transformers_version": "4.40.0", "use_cache": False, "torch_dtype": "float32"}
    with edited_json(copy / "tokenizer.json") as tokenizer:
        model = tokenizer["model"]
        model["vocab"] = dict(sorted(model["vocab"].items()))
        model |= (
            {"merges": [" ".join(pair) for pair in model["merges"]]} if "merges" in model else {}
        )
    with edited_json(copy / "tokenizer_config.json") as config:
        if template := config.pop("chat_template", None):
            (copy / "chat_template.jinja").write_text(template + "\n")
    assert_same(folder, copy)
    assert_same(folder.with_name("model.gguf"), copy)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_change_to_a_sample_shows(samples, tmp_path, name):
    pair = samples / "pairs" / name
    parts = ["tensors", "config", *["tokenizer"] * 4]
    assert_changes_show(pair / "model.gguf", pair / "hf", parts, name, tmp_path)


def test_fused_and_plain_ggufs_are_the_same(samples):
    for name in "llama_bias", "qwen3_next":
        plain, fused = (samples / "pairs" / name / f"model{end}.gguf" for end in ("", "-fused"))
        assert_same(plain, fused)
        [comparison] = diff_json(plain, fused, "--tolerance", 0, status=0)
        assert "token_embd.weight" in [tensor["name"] for tensor in comparison["tensors"]]
