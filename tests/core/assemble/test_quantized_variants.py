"""Tools that save a known quantization scheme under other names, or keep its settings elsewhere."""

import hashlib
import json

import gguf
import ml_dtypes
import numpy as np
import pytest

from support.gguf_files import Tensor, write_gguf
from support.program import cat, run, warnings_of
from support.quantized import Module, load, without_f32
from support.safetensors_files import write_json, write_weights
from support.tree import assert_same_bits, read_table

RANDOM = np.random.default_rng(0)
NVFP4 = gguf.GGMLQuantizationType.NVFP4


def values_of(model, name, *options):
    return np.frombuffer(cat(model, f"tensors/{name}/f32", *options), np.float32)


def assert_values(model, values, name="a.weight"):
    assert cat(model, "warnings.txt") == b""
    assert_same_bits(values_of(model, name), values.ravel())


def renamed(case, config, **names):
    module = load(case)
    module.config = config
    for old, new in names.items():
        module.pieces[f".{new}"] = module.pieces.pop(f".{old}")
    return module


def random_fp8(*shape):
    return RANDOM.normal(0, 50, shape).astype(ml_dtypes.float8_e4m3fn)


def method(name, **settings):
    return {"quantization_config": {"quant_method": name, **settings}}


@pytest.mark.parametrize("name", ["qscale_weight", "scale_weight"])
def test_one_scale_under_another_name_needs_no_config(tmp_path, name):
    module = renamed("fp8-tensor", None, weight_scale=name)
    assert_values(module.write(tmp_path), module.values)


def test_mistrals_params_count_and_not_the_config_beside_them(tmp_path):
    config = method("fp8", weight_block_size=None)
    module = renamed("fp8-blocks", config, weight_scale_inv="qscale_weight")
    settings = {"qscheme_weight": "BLOCK", "block_size_out": 16, "block_size_in": 32}
    write_json(tmp_path / "params.json", {"quantization": settings})
    assert_values(module.write(tmp_path), module.values)


@pytest.mark.parametrize(
    ("suffix", "file", "content", "scale_type"),
    [
        (".weight_scale_inv", "config.json", method("fp8"), np.float32),
        (".scale", "config.json", method("fp8", scale_fmt="ue8m0"), ml_dtypes.float8_e8m0fnu),
        (".qscale_weight", "params.json", {"quantization": {"qscheme_weight": "BLOCK"}}, "f2"),
    ],
)
def test_blocks_are_128_by_128_by_default(tmp_path, suffix, file, content, scale_type):
    codes, scales = random_fp8(130, 300), 2.0 ** RANDOM.integers(-9, 0, (2, 3))
    values = codes.astype(np.float32) * np.kron(scales, np.ones((128, 128)))[:130, :300]
    pieces = {"a.weight": codes, f"a{suffix}": scales.astype(scale_type)}
    write_weights(tmp_path / "model.safetensors", pieces)
    write_json(tmp_path / file, content)
    assert_values(tmp_path, values.astype(np.float32))


@pytest.mark.parametrize(
    ("name", "shape", "stored"),
    [
        ("down_proj", (2, 32, 32), (2, 32, 1)),
        ("down_proj", (2, 16, 32), (2, 32, 1)),
        ("gate_up_proj", (2, 16, 32), (2, 1, 32)),
    ],
)
def test_fbgemm_scales_its_experts_along_the_last_axis(tmp_path, name, shape, stored):
    codes, scales = random_fp8(*shape), RANDOM.random((2, 1, 32), np.float32)
    pieces = {f".{name}": codes, f".{name}_scale": scales.reshape(stored)}
    Module("", "", method("fbgemm_fp8"), pieces, None).write(tmp_path)
    assert_values(tmp_path, codes.astype(np.float32) * scales, f"a.{name}")
    assert b"has no f32" in cat(tmp_path / "model.safetensors", "warnings.txt", "-o", "single")


@pytest.mark.parametrize(
    "changes",
    [
        {"zero_point": False, "provider": "auto-round", "iters": 0},
        {"quant_method": "auto-round", "packing_format": "auto_round:auto_awq", "version": None},
    ],
)
def test_autoround_writes_awq_too(tmp_path, changes):
    module = load("awq")
    module.settings.update(changes)
    assert_values(module.write(tmp_path), module.values)


def test_autorounds_modules_may_have_settings_of_their_own(tmp_path):
    module, other = load("autoround-4-gptq"), load("autoround-3-gptq")
    module.settings.update(group_size=128, extra_config={"a": {"group_size": 32}})
    module.settings["extra_config"]["^b.*"] = {"bits": 3, "group_size": 32}
    module.write(tmp_path, module.tensors() | other.tensors("b"))
    assert_values(tmp_path, module.values)
    assert_values(tmp_path, other.values, "b.weight")


@pytest.mark.parametrize("case", ["comfy-nvfp4", "comfy-mxfp8", "comfy-int8", "comfy-fp8"])
def test_comfyuis_formats_may_be_named_in_the_header(tmp_path, case):
    module = load(case)
    layers = {"a": json.loads(module.pieces.pop(".comfy_quant").tobytes())}
    keys = {"_quantization_metadata": json.dumps({"format_version": "1.0", "layers": layers})}
    assert_values(write_weights(tmp_path / "m.safetensors", module.tensors(), keys), module.values)


def test_modelopts_copy_of_that_key_does_not_say_how_scales_lie(tmp_path):
    module = load("comfy-nvfp4")
    del module.pieces[".comfy_quant"]
    keys = {
        "_quantization_metadata": json.dumps({"layers": {"a": {"format": "nvfp4"}}}),
        "quantization_config": json.dumps({"quant_method": "modelopt"}),
    }
    model = write_weights(tmp_path / "m.safetensors", module.tensors(), keys)
    assert b"a has no f32" in cat(model, "warnings.txt")


def for_ollama(case, stem):
    module = load(case)
    names = {".weight": "", ".scales": ".scale", ".biases": ".bias"}
    return {f"{stem}.weight{names[suffix]}": p for suffix, p in module.pieces.items()}


def add_blob(store, content):
    digest = hashlib.sha256(content).hexdigest()
    (store / "blobs").mkdir(exist_ok=True)
    (store / f"blobs/sha256-{digest}").write_bytes(content)
    return f"sha256:{digest}"


def layer(store, kind, file):
    digest = add_blob(store, file.read_bytes())
    return {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": digest}


def test_each_of_ollamas_blobs_has_a_type_of_its_own(tmp_path):
    blobs = {
        "mlx-4": {"quant_type": "int4", "group_size": "64"},
        "mlx-8-experts": {"quant_type": "INT8", "group_size": "128"},
        "mlx-3": {"quant_type": "int8", "mlx-3.weight.quant_type": "int3"},
        "mlx-nvfp4": {"quant_type": "nvfp4", "group_size": "16"},
        "mlx-mxfp8": {"quant_type": "mxfp8"},
    }
    layers = [
        layer(tmp_path, "tensor", write_weights(tmp_path / "blob", for_ollama(case, case), keys))
        for case, keys in blobs.items()
    ]
    manifest = write_json(tmp_path / "manifests/host/library/m/latest", {"layers": layers})
    for case in blobs:
        assert_values(manifest, load(case).values, f"{case}.weight")


@pytest.mark.parametrize("shape", [(), (8,)])
def test_ollamas_global_scale_is_for_the_weight_or_for_each_row(tmp_path, shape):
    factors = np.array(RANDOM.random(shape), np.float32)
    tensors = for_ollama("mlx-nvfp4", "a") | {"a.weight.global_scale": factors}
    blob = write_weights(tmp_path / "blob", tensors, {"quant_type": "nvfp4"})
    assert_values(blob, load("mlx-nvfp4").values * factors.reshape(-1, 1))


@pytest.mark.parametrize(
    ("keys", "reason"),
    [({"quant_type": "int4", "group_size": "32"}, b"groups of 64"), ({}, b"quant_type")],
)
def test_ollamas_header_must_agree_with_the_shapes(tmp_path, keys, reason):
    warnings = cat(write_weights(tmp_path / "b", for_ollama("mlx-4", "a"), keys), "warnings.txt")
    assert b"has no f32" in warnings
    assert reason in warnings


def test_a_list_of_manifests_gives_the_first_that_was_pulled(tmp_path):
    def manifest(value, *kinds):
        file = write_gguf(tmp_path / "file", {}, [Tensor.of("a", np.full(4, value, np.float32))])
        layers = [layer(tmp_path, kind, file) for kind in kinds]
        return {"digest": add_blob(tmp_path, json.dumps({"layers": layers}).encode())}

    absent = {"digest": "sha256:" + "0" * 64}
    listed = [absent, manifest(1, "model", "draft"), manifest(2, "model") | {"runner": "other"}]
    path = write_json(tmp_path / "manifests-v2/host/library/m/latest", {"manifests": listed})
    assert values_of(path, "a").tolist() == [1] * 4
    runner, draft = warnings_of(path).splitlines()
    assert 'runner "other" is not shown' in runner
    assert "draft layer is not shown" in draft
    write_json(path, {"manifests": [absent]})
    assert b"ollama pull" in run("info", path, status=1).stderr


@pytest.mark.parametrize(("shape", "count"), [((5, 128), 1), ((3, 4, 64), 3), ((3, 4, 64), 1)])
def test_nvfp4_in_gguf_is_times_its_scale(mount, tmp_path, shape, count):
    blocks = RANDOM.integers(0, 120, (*shape[:-1], shape[-1] // 64 * 36), np.uint8)
    bare, scale = gguf.dequantize(blocks, NVFP4), RANDOM.random(count, np.float32)
    tensors = [
        Tensor("a.weight", shape, NVFP4, blocks.tobytes()),
        Tensor.of("a.scale", scale),
        Tensor.of("a.input_scale", scale),
    ]
    model = write_gguf(tmp_path / "model.gguf", {"general.architecture": "llama"}, tensors)
    assert_values(model, bare.reshape(count, -1) * scale[:, None])
    assert_same_bits(values_of(model, "a.weight", "-o", "stored"), bare.ravel())

    root = mount(model)
    assert (root / "views/model.gguf").read_bytes() == model.read_bytes()
    assert (root / "tensors/a.weight/raw").read_bytes() == blocks.tobytes()
    rows = [(row["dtype"], row["part_of"]) for row in read_table(root / "tensors.tsv")]
    assert rows == [("F32", "-"), ("F32", "a.weight"), ("NVFP4", "-")]


@pytest.mark.parametrize("big_endian", [False, True])
@pytest.mark.parametrize(("shape", "count"), [((5, 64), 1), ((3, 4, 64), 3)])
def test_fp8_in_gguf_is_times_its_scale(tmp_path, shape, count, big_endian):
    codes, scale = random_fp8(*shape), RANDOM.random(count, np.float32)
    tensors = [Tensor(f"{stem}.weight", shape, 43, codes.tobytes()) for stem in "ab"]
    model = write_gguf(
        tmp_path / "m.gguf", {}, [*tensors, Tensor.of("a.scale", scale)], big_endian=big_endian
    )
    bare = codes.astype(np.float32).reshape(count, -1)
    assert_same_bits(values_of(model, "a.weight"), (bare * scale[:, None]).ravel())
    assert_same_bits(values_of(model, "b.weight"), bare.ravel())


def test_llama_cpp_scales_a_weight_of_any_type(tmp_path):
    values = RANDOM.random((4, 32), np.float32)
    tensors = [
        Tensor.of("blk.0.ffn_up.weight", values),
        Tensor.of("blk.0.ffn_up.scale", values[0, :1]),
    ]
    model = write_gguf(tmp_path / "m.gguf", {"general.architecture": "bitnet"}, tensors)
    assert_values(model, values * values[0, 0], "blk.0.ffn_up.weight")


def test_marlin_and_llm_awq_have_other_names_for_autoawqs_pieces(tmp_path):
    config = method("gptq", bits=4, group_size=32, checkpoint_format="marlin")
    marlin = renamed("awq-marlin", config, qweight="B", scales="s")
    marlin.pieces[".workspace"] = np.zeros(16, np.int32)
    config = method("awq", bits=4, group_size=64, version="gemv", backend="llm-awq")
    for module in (marlin, renamed("awq-gemv-fast", config, qzeros="scaled_zeros")):
        assert_values(module.write(tmp_path), module.values)


def torchao_int4(kind, shape, pieces, **settings):
    """Only a GPU can pack these classes, so the tests pack them by their definitions."""
    facts = {"_type": kind, "_data": {"block_size": [1, 32], "shape": shape}}
    pieces = {f"._weight_{name}": piece for name, piece in pieces.items()}
    return Module(
        "", "", method("torchao", **settings), pieces, None, {".weight": json.dumps(facts)}
    )


def test_torchaos_int4_tensor(tmp_path):
    codes = RANDOM.integers(-8, 8, (5, 96), np.int8)
    scales, zeros = RANDOM.random((2, 3, 5), np.float32)
    pieces = {
        "qdata": codes[:, 1::2] << 4 | codes[:, ::2] & 15,
        "scale": scales,
        "zero_point": zeros,
    }
    values = codes * scales.T.repeat(32, 1) + zeros.T.repeat(32, 1)
    assert_values(torchao_int4("Int4Tensor", [5, 96], pieces).write(tmp_path), values)


def test_torchaos_tiles_for_tensor_cores(tmp_path):
    codes, pairs = RANDOM.integers(16, size=(16, 256)), RANDOM.random((8, 16, 2), np.float32)
    down, across, lane, word = np.indices((2, 2, 32, 4))
    row, column = 8 * down + lane // 4, 128 * across + 32 * word + 2 * (lane % 4)
    offsets = enumerate([0, 8, 16, 24, 1, 9, 17, 25])
    words = sum(codes[row, column + offset] << 4 * nibble for nibble, offset in offsets)
    pieces = {"qdata": words.astype(np.uint32).view(np.int32), "scale_and_zero": pairs}
    scales, zeros = pairs.T.repeat(32, 2)
    values = (codes - 8).astype(np.float32) * scales + zeros
    tensor = ("Int4TilePackedTo4dTensor", [13, 150], pieces)
    assert_values(torchao_int4(*tensor).write(tmp_path), values[:13, :150])
    for_amd = {"default": {"_data": {"int4_tile_packed_ntile": 16}}}
    assert without_f32(torchao_int4(*tensor, quant_type=for_amd).write(tmp_path)) == {
        "a._weight_qdata"
    }
