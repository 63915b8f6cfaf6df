"""The trained model, quantized by each scheme's library, and every tensor of it checked."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from fixtures.quantized.packers import CASES
from support.program import run
from support.tree import assert_same_bits, read_f32, read_summary, read_table

WHOLE_MODEL = ["mlx-4", "bnb-int8"]
FIRST_LAYER = sorted(CASES.keys() - {*WHOLE_MODEL} - {name for name in CASES if "experts" in name})


@pytest.fixture(scope="module")
def original(trained_model):
    return load_file(trained_model / "model.safetensors")


def assert_tensors(root, expected):
    """Returns the dtypes that it saw."""
    assert (root / "warnings.txt").read_text() == ""
    rows = [row for row in read_table(root / "tensors.tsv") if row["part_of"] == "-"]
    assert {row["name"] for row in rows} == set(expected)
    for name, values in expected.items():
        assert_same_bits(read_f32(root / "tensors" / name), values)
    return {row["dtype"] for row in rows}


def distances(first, second, tmp_path):
    report = tmp_path / "diff.tsv"
    report.write_bytes(run("diff", "--tsv", first, second, status=1).stdout)
    rows = read_table(report)
    assert {row["status"] for row in rows} == {"same", "changed"}
    return [float(row["rel_l2"]) for row in rows if row["status"] == "changed"]


@pytest.mark.parametrize("name", WHOLE_MODEL + FIRST_LAYER)
def test_linear_layers_packed_one_by_one(mount, tmp_path, original, name):
    case = CASES[name]
    stored, expected, keys = {}, {}, {"format": "pt"}
    for key, weight in original.items():
        if name in FIRST_LAYER and ".layers.0." not in key:
            continue
        if not key.endswith("_proj.weight"):
            stored[key], expected[key] = weight, weight.float()
            continue
        stem = key.removesuffix(".weight")
        pieces, expected[stem + case.suffix] = case.pack(weight.float())
        stored |= {stem + suffix: piece.clone().contiguous() for suffix, piece in pieces.items()}
        if case.header:
            keys |= {stem + suffix: text for suffix, text in case.header(weight.float()).items()}
    save_file(stored, tmp_path / "model.safetensors", keys)
    (tmp_path / "config.json").write_text(json.dumps(case.settings or {}))
    assert assert_tensors(mount(tmp_path), expected) == {case.dtype, "BF16"}
    (tmp_path / "model.safetensors").unlink()


def test_a_mixed_checkpoint_that_mlx_lm_wrote(mount, tmp_path, trained_model):
    import mlx.core as mx
    from mlx.utils import tree_flatten
    from mlx_lm.utils import dequantize_model, load_model

    folder = tmp_path / "model"
    script = (
        "import sys, torch, mlx_lm;"
        "mlx_lm.convert(*sys.argv[1:], quantize=True, quant_predicate='mixed_3_6')"
    )
    subprocess.run([sys.executable, "-c", script, trained_model, folder], check=True)
    model, _ = load_model(folder)
    model.set_dtype(mx.float32)
    expected = dict(tree_flatten(dequantize_model(model).parameters()))

    root = mount(folder)
    assert assert_tensors(root, expected) == {"MLX_3", "MLX_6", "BF16"}
    assert read_summary(root)["parameters"] == "134515008"
    assert max(distances(trained_model, folder, tmp_path)) < 0.3
    shutil.rmtree(folder)


def test_a_sharded_checkpoint_that_transformers_wrote_with_bitsandbytes(
    mount, tmp_path, trained_model
):
    from bitsandbytes.functional import dequantize_4bit
    from transformers import AutoModelForCausalLM, BitsAndBytesConfig

    folder = tmp_path / "model"
    settings = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    )
    model = AutoModelForCausalLM.from_pretrained(
        trained_model, quantization_config=settings, dtype=torch.float32, device_map="cpu"
    )
    model.save_pretrained(folder, max_shard_size="20MB")
    expected = {
        name: dequantize_4bit(weight.data, weight.quant_state)
        if hasattr(weight, "quant_state")
        else weight.data
        for name, weight in model.named_parameters()
    }

    root = mount(folder)
    assert assert_tensors(root, expected) == {"BNB_NF4", "F32"}
    assert int(read_summary(root)["files"]) > 1
    changed = distances(trained_model, folder, tmp_path)
    assert len(changed) == 210
    assert max(changed) < 0.15
    shutil.rmtree(folder)
