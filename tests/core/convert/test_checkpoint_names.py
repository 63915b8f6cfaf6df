"""Checkpoints that MLX or a wrapper has changed. In tests/real, mlx-lm converts each family."""

import json
import re

import numpy as np
import pytest
from safetensors.numpy import load, load_file

from support.adapters import assert_merged, product, random_factors, values_of, write_peft
from support.pairs import write_pair
from support.program import cat, run, tensor_names, warnings_of
from support.safetensors_files import write_json, write_weights

HF = ("--names", "hf")


@pytest.fixture
def original(tmp_path):
    def of(name):
        folder = write_pair(name, tmp_path)[1]
        config = json.loads((folder / "config.json").read_text())
        return folder, load_file(folder / "model.safetensors"), config

    return of


def write_checkpoint(folder, tensors, config, kind="pt"):
    write_weights(folder / "model.safetensors", tensors, {"format": kind})
    return write_json(folder / "config.json", config).parent


def as_mlx(tensors):
    """Qwen3-Next: 1 is added to norms, a convolution has its channels last, experts are stacked."""
    changed = {}
    for name, tensor in sorted(tensors.items()):
        if re.search(r"(layernorm|[qk]_norm|model\.norm)\.weight", name):
            changed[name] = tensor + 1
        elif "conv1d" in name:
            changed[name] = tensor.swapaxes(1, 2).copy()
        elif ".experts.0." in name:
            experts = [tensors[expert(name, n)] for n in range(3)]
            changed[name.replace("experts.0", "switch_mlp")] = np.stack(experts)
        elif ".experts." not in name:
            changed[name] = tensor
    return changed


def expert(name, number):
    return name.replace("experts.0", f"experts.{number}")


def in_folder(model, *flags):
    return load(cat(model, "views/hf.f32/model.safetensors", *flags))


def assert_equal(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, tensor in theirs.items():
        np.testing.assert_allclose(ours[name], tensor, rtol=0, atol=1e-6, strict=True)


def why_absent(model):
    assert b"hf.f32" not in run("ls", model, "views").stdout
    return run("info", model).stdout.decode().partition("are absent: ")[2]


def test_mlx_s_layout_is_undone(original, tmp_path):
    folder, tensors, config = original("qwen3_next")
    model = write_checkpoint(tmp_path / "mlx", as_mlx(tensors), config, "mlx")
    assert set(tensor_names(model)) == set(as_mlx(tensors))
    assert_equal(in_folder(model), tensors)
    assert_equal(values_of(model, *HF), tensors)
    run("diff", "--tolerance", "1e-6", folder, model)


def test_a_file_that_mlx_has_not_changed_stays(original, tmp_path):
    _, tensors, config = original("qwen3_next")
    assert_equal(in_folder(write_checkpoint(tmp_path / "mlx", tensors, config, "mlx")), tensors)


def test_an_adapter_of_the_original_fits_mlx_s_copy(original, tmp_path):
    _, tensors, config = original("qwen3_next")
    model = write_checkpoint(tmp_path / "mlx", as_mlx(tensors), config, "mlx")
    module = "model.layers.1.mlp.experts.2.up_proj"
    factors = random_factors({module: (8, 32)}, 8)
    changed = {f"{module}.weight": tensors[f"{module}.weight"] + product(factors, module)}
    flags = ("--lora", write_peft(tmp_path / "adapter", factors, r=8))
    assert_merged(in_folder(model, *flags), in_folder(model), changed)
    assert tensor_names(model, *flags) == tensor_names(model)


@pytest.mark.parametrize(
    ("model_type", "more", "reason"),
    [
        ("falcon_h1", {}, "model type falcon_h1"),
        ("qwen3_5", {"vision_tower.w": np.ones(1, "f4")}, "tensor vision_tower.w"),
        ("olmoe", {"model.layers.0.moe.switch_mlp.w": np.ones(1, "f4")}, "switch_mlp"),
    ],
)
def test_a_layout_that_is_not_known_leaves_no_folder(tmp_path, model_type, more, reason):
    tensors = {"language_model.lm_head.weight": np.ones((2, 2), "f4")} | more
    model = write_checkpoint(tmp_path, tensors, {"model_type": model_type}, "mlx")
    assert reason in why_absent(model)
    assert not warnings_of(model)


@pytest.mark.parametrize(
    ("pattern", "wrapped"),
    [
        ("^", "_orig_mod."),
        ("^", "module."),
        ("^", "_orig_mod.module."),
        (r"(layers\.\d\.)", r"\1_orig_mod."),
        (r"(layers\.\d\.)", r"\1_checkpoint_wrapped_module._fsdp_wrapped_module."),
    ],
)
def test_wrappers_are_taken_off(original, tmp_path, pattern, wrapped):
    folder, tensors, config = original("llama")
    renamed = {re.sub(pattern, wrapped, name): tensor for name, tensor in tensors.items()}
    model = write_checkpoint(tmp_path / "wrapped", renamed, config)
    assert_equal(in_folder(model), tensors)
    run("diff", folder, model)

    module = "model.layers.1.mlp.up_proj"
    factors = random_factors({module: (24, 32)}, 8)
    changed = {f"{module}.weight": tensors[f"{module}.weight"] + product(factors, module)}
    adapter = write_peft(tmp_path / "adapter", factors, r=8)
    assert_merged(in_folder(model, "--lora", adapter), tensors, changed)


def test_two_tensors_never_get_one_name(tmp_path):
    tensors = {"a.w": np.ones(1, "f4"), "a._orig_mod.w": np.zeros(1, "f4")}
    model = write_checkpoint(tmp_path, tensors, {"model_type": "llama"})
    assert set(tensor_names(model, *HF)) == set(tensors)
    assert "already has the name a.w" in why_absent(model)


@pytest.mark.parametrize("name", ["q.base_layer.weight", "q.lora_A.default.weight", "q.lora_b"])
def test_an_adapter_within_a_checkpoint_leaves_no_folder(tmp_path, name):
    tensors, config = {name: np.ones(1, "f4")}, {"model_type": "new", "auto_map": {}}
    assert "alpha" in why_absent(write_checkpoint(tmp_path, tensors, config | {"q_lora_rank": 1}))
    assert in_folder(write_checkpoint(tmp_path, tensors, config | {"vision_lora": {"r": 1}}))
