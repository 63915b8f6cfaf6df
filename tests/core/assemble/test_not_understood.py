"""Tensors and settings that weightfs does not understand get a warning; ordinary models do not."""

import ml_dtypes
import numpy as np
import pytest

from support.gguf_files import Tensor, ramp, write_gguf
from support.program import warnings_of
from support.quantized import load
from support.safetensors_files import write_packed, write_weights
from support.torch_files import tensor_of, write_zip

FLOATS = {"norm.weight": np.ones(4, np.float32)}
VECTOR = np.ones(64, np.float32)


def q8_0(name):
    return Tensor(name, (4, 32), 8, bytes(4 * 34))


@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [
        ("weight", ml_dtypes.float8_e4m3fn, (4, 4)),
        ("bias", ml_dtypes.float8_e5m2, (4,)),
        ("codes", np.int8, (4, 4)),
        ("trellis", np.int16, (2, 2, 4)),
        ("B", np.int32, (4, 4)),
        ("weight", np.uint8, (16, 1)),
        ("weight", np.int64, (4, 4)),
    ],
)
def test_codes_without_a_scale(tmp_path, name, dtype, shape):
    tensors = {f"layers.{number}.{name}": np.ones(shape, dtype) for number in range(200)}
    model = write_weights(tmp_path / "model.safetensors", tensors | FLOATS)
    (warning,) = warnings_of(model).splitlines()
    assert "no scale was found" in warning
    assert f"layers.0.{name}" in warning
    assert not warnings_of(model, "-o", "stored")


def test_codes_without_a_scale_in_other_types_and_formats(tmp_path):
    codes = np.ones((4, 4), np.int32)
    for model in (
        write_packed(tmp_path / "f4.safetensors", {"a.weight": ("F4", [4, 4], bytes(8))}),
        write_gguf(tmp_path / "model.gguf", {}, [Tensor.of("a.weight", codes)]),
        write_zip(tmp_path / "model.pt", {"a.weight": tensor_of(codes)}),
    ):
        (warning,) = warnings_of(model).splitlines()
        assert "no scale was found" in warning


def test_the_integers_of_ordinary_models_are_no_codes(tmp_path):
    tensors = {
        "embeddings.position_ids": np.ones((1, 8), np.int64),
        "h.0.attn.bias": np.ones((1, 1, 8, 8), np.uint8),
        "attn.relative_position_index": np.ones((8, 8), np.int32),
        "gate.table": np.ones((8, 8), np.int64),
        "bn.num_batches_tracked": np.ones((), np.int64),
        "rng.state": np.ones(64, np.uint8),
    }
    assert not warnings_of(write_weights(tmp_path / "model.safetensors", tensors | FLOATS))


def test_the_samples_get_no_warning(samples):
    models = [*samples.glob("safetensors/*.safetensors"), *samples.glob("pairs/*/model.gguf")]
    assert models
    assert not "".join(map(warnings_of, models))


@pytest.mark.parametrize(
    ("case", "suffix"),
    [
        ("mlx-4", ".signs"),
        ("gptq-4", ".weight_scale"),
        ("awq", ".rotation.weight"),
        ("fp8-tensor", ".weight_offset"),
        ("bnb-nf4", ".weight.shift"),
        ("mxfp4", "_permutation"),
        ("torchao-int8", "._weight_act_pre_scale"),
    ],
)
def test_a_tensor_beside_a_quantized_weight(tmp_path, case, suffix):
    module = load(case)
    module.pieces[suffix] = VECTOR
    (warning,) = warnings_of(
        module.write(tmp_path, module.tensors() | module.tensors("b"))
    ).splitlines()
    assert "beside a quantized weight" in warning
    assert warning.endswith(f": a{suffix}, b{suffix}")


def test_a_scale_beside_codes_that_were_cast_to_a_wide_float(tmp_path):
    module = load("fp8-blocks")
    module.config = None
    module.pieces[".weight"] = module.pieces[".weight"].astype(np.float16)
    (warning,) = warnings_of(module.write(tmp_path)).splitlines()
    assert warning.endswith(": a.weight_scale_inv")


def test_biases_and_scales_of_activations_get_no_warning(tmp_path):
    module = load("fp8-tensor")
    module.pieces |= dict.fromkeys([".bias", ".input_scale", ".k_scale", "_norm.weight"], VECTOR)
    assert not warnings_of(module.write(tmp_path))


@pytest.mark.parametrize(
    ("architecture", "weight", "beside", "count"),
    [
        ("llama", q8_0("a.weight"), "a.signs", 1),
        ("llama", q8_0("a.weight"), "a.scale", 1),
        ("bitnet", ramp("a.weight", 4, 4), "a.scale", 1),
        ("llama", q8_0("a.weight"), "a.bias", 0),
        ("bert", q8_0("cls.weight"), "cls.output.weight", 0),
        ("gemma4", q8_0("blk.0.ffn_down_exps.weight"), "blk.0.ffn_down_exps.scale", 0),
    ],
)
def test_a_tensor_beside_a_weight_in_gguf(tmp_path, architecture, weight, beside, count):
    keys = {"general.architecture": architecture}
    warnings = warnings_of(
        write_gguf(tmp_path / "m.gguf", keys, [weight, ramp(beside, 4)])
    ).splitlines()
    assert [line.endswith(f": {beside}") for line in warnings] == [True] * count


@pytest.mark.parametrize(
    ("case", "path", "value", "named"),
    [
        ("gptq-4", "rotation", "hadamard", "rotation=hadamard"),
        ("gptq-4", "pack_dtype", "int16", "pack_dtype=int16"),
        ("gptq-4", "dynamic/+:a/adapter", {"rank": 8}, "adapter"),
        ("awq", "interleaved", False, "interleaved=false"),
        ("fp8-blocks", "scale_fmt", "log", "scale_fmt=log"),
        ("fp8-blocks", "damp_percent", 0.1, "damp_percent=0.1"),  # of another scheme
        ("ct-4", "transform_config/config_groups/u", {"type": "hadamard"}, "transform_config"),
        ("ct-4", "sparsity_config/format", "sparse-bitmask", "format=sparse-bitmask"),
        ("ct-4", "config_groups/group_0/weights/offset", 1, "offset=1"),
        ("nvfp4", "quantized_layers/a/quant_algo", "NVFP4_SVD", "quant_algo=NVFP4_SVD"),
        ("mlx-4", "hadamard", True, "hadamard=true"),
        ("mlx-4", "rotation/group_size", 64, "rotation"),
        ("mlx-4", "a/basis", "dct", "basis=dct"),
        ("bnb-nf4", "quant_method", "novel", "quant_method=novel"),
        ("autoround-2", "data_type", "nf4", "data_type=nf4"),
    ],
)
def test_a_setting_that_is_not_known(tmp_path, case, path, value, named):
    module = load(case)
    *parents, name = path.split("/")
    settings = module.settings
    for parent in parents:
        settings = settings.setdefault(parent, {})
    settings[name] = value
    (warning,) = warnings_of(module.write(tmp_path)).splitlines()
    assert "settings of the quantization are not understood" in warning
    assert warning.endswith(f": {named}")


def test_what_is_switched_off_or_names_a_module_gets_no_warning(tmp_path):
    module = load("mlx-4")
    module.settings.update({"a": True, "lm_head": False, "layers.0.rope": False})
    module.settings.update(rotation=None, transforms={}, permuted=[])
    module.config["quantization_config"] = module.settings
    assert not warnings_of(module.write(tmp_path))


def test_header_keys_get_one_line_for_each_topic(tmp_path):
    keys = {
        "x.Hadamard.size": "rotation",
        "rotated": "rotation",
        "DCP_SHARDING_INFO": "sharding",
        "tp_rank": "sharding",
        "quantization_config": "quantization",
        "quant_type": "quantization",
    }
    harmless = ["general.quantization_version", "quantize.imatrix.file", "rope.rotary_dim"]
    header = keys | dict.fromkeys(harmless, "2") | {"general.quantization_version": 2}
    for model in (
        write_gguf(tmp_path / "m.gguf", header, [ramp("a.weight", 4)]),
        write_weights(tmp_path / "m.safetensors", FLOATS, {k: str(v) for k, v in header.items()}),
    ):
        warnings = warnings_of(model).splitlines()
        assert len(warnings) == 3
        for line in warnings:
            named = set(line.rsplit(": ", 1)[1].split(", "))
            assert named == {key for key, topic in keys.items() if f"about {topic}" in line}


def test_a_header_key_about_a_quantized_weight(tmp_path):
    module = load("fp8-tensor")
    module.header[".weight.layout"] = "tiled"
    (warning,) = warnings_of(module.write(tmp_path)).splitlines()
    assert warning.endswith(": a.weight.layout")
