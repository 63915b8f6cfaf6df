"""The verdicts of `weightfs diff`, judged by transformers, tokenizers and real exporters."""

import io
import json
import random
import re
import subprocess

import onnxruntime
import pandas as pd
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from onnxruntime import quantization
from onnxruntime.transformers import optimizer
from safetensors.torch import save_file
from tokenizers import Tokenizer

from real.conftest import MODELS
from real.converted import converted, imatrix, original, quantized
from support.figures import changed_settings, diff_json, diff_rows, statuses
from support.mutations import copy_folder, edited_json
from support.program import PROGRAM, ROOT, run
from support.safetensors_files import write_json

TEXT = (ROOT / "README.md").read_text() + " <think> 12345 ÀB  x\n\n"


def verdict_of(a, b):
    command = [PROGRAM, "diff", "--json", "--tolerance", "1e-6", "--exclude", "pooler.*", a, b]
    result = subprocess.run(command, capture_output=True, check=False)
    return json.loads(result.stdout)["comparisons"][0]


@pytest.mark.parametrize("name", ["smollm2", "gpt2", "minilm"])
def test_a_published_model_equals_its_gguf_and_itself_saved_again(tmp_path, name):
    folder = original(name)
    assert verdict_of(folder, converted(name))["verdict"] == "same"
    kind = transformers.AutoModel if name == "minilm" else transformers.AutoModelForCausalLM
    kind.from_pretrained(folder, dtype=torch.float32).save_pretrained(tmp_path)
    # The class GPT2Tokenizer would drop the step of SmolLM2 that splits digits.
    transformers.PreTrainedTokenizerFast.from_pretrained(folder).save_pretrained(tmp_path)
    assert verdict_of(converted(name), tmp_path)["verdict"] == "same"
    assert verdict_of(folder, tmp_path)["settings"] == []


def test_every_default_is_that_of_transformers(tmp_path):
    """A config with every member equals one that has only those that the table leaves out."""
    table = (ROOT / "core/convert/defaults.c").read_text().split("types[] = {")[1].split("};")[0]
    rows = re.findall(r'\{"([^"]*)",((?:\s*"[^"]*")+)\}', table)
    assert len(rows) > 60
    for side in "ab":
        (tmp_path / side).mkdir()
        save_file({"w": torch.ones(1)}, tmp_path / side / "model.safetensors")
    for names, defaults in rows:
        listed = set(re.findall(r"(\w+)=", defaults)) | {"hidden_act", "rms_norm_eps"}
        for name in names.split():
            whole = json.loads(
                transformers.AutoConfig.for_model(name).to_json_string(use_diff=False)
            )
            rope = whole.get("rope_parameters") or {}
            left = {k: v for k, v in whole.items() if k not in listed and v is not False}
            if rope.get("rope_type") == "default" and len(rope) == 2:
                del left["rope_parameters"]
            write_json(tmp_path / "a/config.json", whole)
            write_json(tmp_path / "b/config.json", left)
            assert verdict_of(tmp_path / "a", tmp_path / "b")["settings"] == [], name


def changes_of(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return (
            [value * 2 or 1, max(value // 16, 1)]
            if isinstance(value, int)
            else [value * 100 or 0.5]
        )
    return ["relu"] if value in ("silu", "gelu", "gelu_new", "gelu_pytorch_tanh") else []


def changed_configs(config):
    """Each member changed in turn, and each left out."""
    for name, value in config.items():
        yield name, {key: each for key, each in config.items() if key != name}
        inner = changed_configs(value) if isinstance(value, dict) else ()
        for path, changed in [*inner, *((name, each) for each in changes_of(value))]:
            yield path, config | {name: changed}


def logits_of(folder, tokens):
    """None if the config no longer fits the tensors, which only the shapes have to show."""
    torch.manual_seed(0)
    try:
        config = transformers.AutoConfig.from_pretrained(folder)
        with torch.device("meta"):
            size = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
        if size > 10**6:
            return None
        with torch.no_grad():
            return transformers.AutoModelForCausalLM.from_pretrained(folder).eval()(tokens).logits
    except Exception:
        return None


@pytest.mark.parametrize(
    "name", ["llama3_tied", "gemma3_text", "gpt2", "phi3", "qwen3_moe", "granite"]
)
def test_each_change_of_a_config_that_moves_the_logits_shows(samples, tmp_path, name):
    pair = samples / "pairs" / name
    copy = copy_folder(pair / "hf", tmp_path / "copy")
    tokens = torch.randint(380, (1, 60), generator=torch.Generator().manual_seed(0))
    expected, moved = logits_of(copy, tokens), 0
    for member, config in changed_configs(json.loads((pair / "hf/config.json").read_text())):
        write_json(copy / "config.json", config)
        logits = logits_of(copy, tokens)
        if logits is None or torch.allclose(logits, expected, atol=1e-5):
            continue
        moved += 1
        assert verdict_of(pair / "hf", copy)["verdict"] != "same", (member, config.get(member))
        across = verdict_of(pair / "model.gguf", copy)
        listed = [each["name"] for each in across["not_held"]]
        assert across["verdict"] != "same" or member in listed, (member, config.get(member))
    assert moved >= 5


def leaves_of(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        if isinstance(value, dict | list):
            yield from leaves_of(value)
        elif isinstance(value, bool):
            yield tree, key


@pytest.mark.parametrize("name", ["llama", "gemma", "bert", "gpt2", "llama3_tied", "starcoder2"])
def test_each_change_of_a_tokenizer_that_moves_the_ids_shows(samples, tmp_path, name):
    pair = samples / "pairs" / name
    expected = Tokenizer.from_file(str(pair / "hf/tokenizer.json")).encode(TEXT).ids
    chance, moved = random.Random(name), 0
    for _ in range(80):
        copy = copy_folder(pair / "hf", tmp_path / "copy")
        with edited_json(copy / "tokenizer.json") as tokenizer:
            merges = tokenizer["model"].get("merges")
            owner, key = chance.choice(list(leaves_of(tokenizer)))
            if merges and chance.random() < 0.5:
                key = "merges"
                merges.insert(
                    chance.randrange(len(merges)), merges.pop(chance.randrange(len(merges)))
                )
            else:
                owner[key] = not owner[key]
        try:
            if Tokenizer.from_file(str(copy / "tokenizer.json")).encode(TEXT).ids == expected:
                continue
        except Exception:
            continue
        moved += 1
        assert verdict_of(pair / "hf", copy)["verdict"] != "same", key
        if key not in ("lstrip", "rstrip", "single_word", "normalized", "ignore_merges"):
            assert verdict_of(pair / "model.gguf", copy)["verdict"] != "same", key
    assert moved > 0


def test_training_arguments(tmp_path):
    def saved(name, **changes):
        torch.save(transformers.TrainingArguments("out", use_cpu=True, **changes), tmp_path / name)
        return tmp_path / name

    run("diff", saved("a"), saved("same"))
    [comparison] = diff_json(
        tmp_path / "a", saved("b", learning_rate=1e-3, lr_scheduler_type="cosine")
    )
    assert comparison["keys"] == [
        {"name": "learning_rate", "a": 5e-5, "b": 1e-3},
        {"name": "lr_scheduler_type", "a": "linear", "b": "cosine"},
    ]


def with_random_weights(model):
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5) if "running_var" in name else tensor.normal_(0, 0.2)
    return model.eval()


class Outputs(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, *inputs):
        return tuple(self.model(*inputs).values())


def export(model, inputs, path, **options):
    torch.onnx.export(Outputs(model).eval(), inputs, path, **options)
    return path


@pytest.mark.parametrize("dynamo", [False, True])
def test_exports_of_a_resnet_with_folded_batch_norms(tmp_path, dynamo):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 2])
    model = with_random_weights(transformers.ResNetModel(config))
    model.save_pretrained(tmp_path / "source")
    inputs = (torch.randn(1, 3, 32, 32),)
    run("diff", tmp_path / "source", export(model, inputs, tmp_path / "m.onnx", dynamo=dynamo))
    model.encoder.stages[1].layers[1].layer[1].normalization.running_mean[3] += 0.1
    changed = export(model, inputs, tmp_path / "m.onnx", dynamo=dynamo)
    assert list(statuses(diff_rows(tmp_path / "source", changed)).values()).count("changed") == 1


def test_a_batch_norm_that_onnxruntime_folded(tmp_path):
    layers = torch.nn.Conv2d(3, 8, 3, bias=False), torch.nn.BatchNorm2d(8), torch.nn.Conv2d(8, 8, 1)
    model = with_random_weights(
        torch.nn.Sequential(*layers, torch.nn.BatchNorm2d(8), torch.nn.ReLU())
    )
    torch.save(model.state_dict(), tmp_path / "source.pt")
    plain = tmp_path / "plain.onnx"
    torch.onnx.export(
        model, torch.randn(1, 3, 8, 8), plain, dynamo=False, do_constant_folding=False
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "folded.onnx")
    onnxruntime.InferenceSession(plain, options)
    run("diff", tmp_path / "source.pt", plain)
    assert b"folded too (2)" in run("diff", tmp_path / "source.pt", tmp_path / "folded.onnx").stdout


@pytest.mark.parametrize(
    ("name", "dynamo"), [("bert", False), ("bert", True), ("llama3_tied", True), ("gpt2", True)]
)
def test_exports_of_transformers(samples, tmp_path, name, dynamo):
    source = samples / "pairs" / name / "hf"
    kind = transformers.AutoModel if name == "bert" else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(source, use_cache=False, attn_implementation="eager")
    inputs = (torch.randint(300, (1, 8)),)
    # With a fixed length, the exporter keeps only those rows of a table of positions.
    shapes = {"dynamic_shapes": (({1: torch.export.Dim.DYNAMIC},),)} if dynamo else {}
    exported = export(model, inputs, tmp_path / "m.onnx", dynamo=dynamo, **shapes)
    run("diff", source, exported)
    if not dynamo:
        quantization.quantize_dynamic(exported, tmp_path / "int8.onnx")
        run("diff", "--tolerance", 0.03, source, tmp_path / "int8.onnx")


def test_minilm_with_fused_attention_and_the_tokenizer_of_its_export(tmp_path):
    files = ["onnx/model.onnx", "config.json", "tokenizer*.json"]
    folder = snapshot_download(
        "Xenova/all-MiniLM-L6-v2", allow_patterns=files, cache_dir=MODELS / "hub"
    )
    copy = copy_folder(folder, tmp_path / "export")
    fused = optimizer.optimize_model(str(copy / "onnx/model.onnx"), "bert", 12, 384, opt_level=0)
    assert fused.get_fused_operator_statistics()["Attention"] == 6
    fused.save_model_to_file(str(copy / "model.onnx"))
    assert verdict_of(original("minilm"), copy)["verdict"] == "same"
    with edited_json(copy / "config.json") as config:
        config["layer_norm_eps"] = 1e-5
    assert set(changed_settings(original("minilm"), copy)) == {"layer_norm_eps"}


def test_pandas_reads_the_figures_as_numbers():
    flags = "--tsv", "--imatrix", imatrix("gpt2")
    text = run("diff", *flags, original("gpt2"), converted("gpt2")).stdout
    table = pd.read_csv(io.BytesIO(text), sep="\t")
    assert set(table.status) == {"same", "only_a"}
    figures = ["max_abs", "rmse", "rel_l2", "cosine", "nonfinite", "weighted_l2"]
    assert set(table[figures].dtypes.astype(str)) == {"float64"}


def test_an_imatrix_in_either_form_and_under_either_names():
    b = quantized("gpt2", "Q4_K_M")
    figures = [
        diff_json(a, b, "--imatrix", imatrix("gpt2", form))[0]["overall"]["weighted_l2"]
        for a, form in ((converted("gpt2"), "gguf"), (original("gpt2"), "dat"))
    ]
    assert figures[0] == pytest.approx(figures[1], rel=1e-4)
    assert 0.01 < figures[0] < 0.2
