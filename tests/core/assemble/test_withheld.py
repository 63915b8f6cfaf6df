"""A tensor's f32 is its weight or absent, and ordinary models keep every f32."""

import json

import ml_dtypes
import numpy as np
import pytest

from support.gguf_files import Tensor, ramp, write_gguf
from support.program import cat, refusal, run, warnings_of
from support.quantized import as_bytes, load, without_f32
from support.safetensors_files import write_json, write_packed, write_weights
from support.torch_files import tensor_of, write_zip

FP8 = ml_dtypes.float8_e4m3fn
FLOATS = {"norm.weight": np.ones(4, np.float32)}
VECTOR = np.ones(64, np.float32)


def q8_0(name):
    return Tensor(name, (4, 32), 8, bytes(4 * 34))


def reason_of(model):
    """Returns the one warning that says why weights have no f32."""
    (line,) = (line for line in warnings_of(model).splitlines() if "-o stored" in line)
    return line


@pytest.fixture
def rotated_gptq(tmp_path):
    module = load("gptq-4")
    module.settings["rotation"] = "hadamard"
    return module.write(tmp_path / "gptq", module.tensors() | FLOATS)


def test_nothing_is_computed_from_a_weight_without_f32(mount, rotated_gptq):
    root = mount(rotated_gptq)
    codes = load("gptq-4").pieces[".qweight"]
    assert (root / "tensors/a.weight/raw").read_bytes() == codes.tobytes()
    assert without_f32(rotated_gptq) == {"a.weight", "a.qweight", "a.qzeros", "a.g_idx"}
    views = {str(path.relative_to(root / "views")) for path in (root / "views").rglob("*")}
    assert "npy/norm.weight.npy" in views
    assert not {view for view in views if "a.weight" in view or view.startswith(("hf.", "model."))}
    assert b"rotation=hadamard" in run("info", rotated_gptq).stdout.partition(b"are absent: ")[2]


def test_stored_gives_the_stored_numbers_and_no_transformers_folder(rotated_gptq):
    codes = load("gptq-4").pieces[".qweight"].astype(np.float32)
    assert cat(rotated_gptq, "tensors/a.qweight/f32", "-o", "stored") == codes.tobytes()
    assert not warnings_of(rotated_gptq, "-o", "stored")
    assert b"hf." not in run("ls", "-o", "stored", rotated_gptq, "views").stdout


def test_no_flag_passes_it_off_as_values(tmp_path, rotated_gptq):
    plain = load("gptq-4").write(tmp_path / "plain", load("gptq-4").tensors() | FLOATS)
    assert run("ls", "--minus", plain, rotated_gptq, "tensors").stdout == b"norm.weight\n"
    factors = {"a.lora_A.weight": np.ones((2, 64), "f4"), "a.lora_B.weight": np.ones((32, 2), "f4")}
    adapter = write_weights(tmp_path / "adapter/adapter_model.safetensors", factors).parent
    write_json(adapter / "adapter_config.json", {"peft_type": "LORA", "r": 2, "lora_alpha": 2})
    run("ls", "--lora", adapter, plain)
    assert "cannot be decoded" in refusal(rotated_gptq, "--lora", adapter)
    rows = run("diff", "--tsv", plain, rotated_gptq, status=1).stdout.decode().splitlines()
    (row,) = (row.split("\t") for row in rows if row.startswith("a.weight\t"))
    assert "changed" in row
    assert row[4] in ("-", "nan")


def test_diff_compares_the_pieces_of_a_weight_without_f32(tmp_path, rotated_gptq):
    run("diff", rotated_gptq, rotated_gptq)
    module = load("gptq-4")
    module.settings["rotation"] = "hadamard"
    module.pieces[".scales"] *= 2
    other = module.write(tmp_path / "other", module.tensors() | FLOATS)
    assert b"a.scales" in run("diff", rotated_gptq, other, status=1).stdout


@pytest.mark.parametrize(
    ("name", "dtype", "shape", "sibling"),
    [
        ("codes", np.int8, (4, 4), "bias"),
        ("trellis", np.int16, (2, 2, 4), "bias"),
        ("weight", np.uint8, (16, 1), "bias"),
        ("weight", np.int8, (4, 4), "step"),
        ("q", np.int32, (4, 4), "codebooks"),
        ("data", FP8, (4, 4), "scale"),
        ("weight", FP8, (4, 4), "factor"),
    ],
)
def test_codes_without_a_scheme(tmp_path, name, dtype, shape, sibling):
    codes = {f"layers.{number}.{name}": np.ones(shape, dtype) for number in range(200)}
    others = {f"layers.{number}.{sibling}": VECTOR for number in range(200)}
    model = write_weights(tmp_path / "model.safetensors", codes | others)
    assert without_f32(model) == set(codes)
    assert f"layers.0.{name} has no f32" in reason_of(model)
    assert not without_f32(model, "-o", "stored")
    assert not warnings_of(model, "-o", "stored")


def test_integer_weights_that_nothing_marks_as_quantized_keep_their_f32(tmp_path):
    codes = np.ones((4, 4), np.int32)
    for model in (
        write_gguf(tmp_path / "model.gguf", {}, [Tensor.of("a.weight", codes)]),
        write_zip(tmp_path / "model.pt", {"a.weight": tensor_of(codes)}),
    ):
        assert not without_f32(model)
        assert "some weights are integers" in warnings_of(model)


def test_a_plain_cast_to_fp8_keeps_its_values_and_its_conversions(tmp_path):
    names = ["a.weight", "a.bias", "a.b.weight", "pos_embed", "pos_embed_window", "a.filter"]
    tensors = dict.fromkeys(names, np.ones((4, 4), FP8)) | {
        "a.c.bias": VECTOR,
        "logit_scale": VECTOR,
    }
    write_weights(tmp_path / "model.safetensors", tensors)
    write_json(tmp_path / "config.json", {"model_type": "any"})
    assert not warnings_of(tmp_path)
    assert b"hf.f32" in run("ls", tmp_path, "views").stdout
    assert not warnings_of(write_packed(tmp_path / "f4", {"a.weight": ("F4", [4, 4], bytes(8))}))


def test_fp8_is_no_plain_cast_where_the_files_say_that_it_is_quantized(tmp_path):
    codes = {"b.weight": np.ones((4, 4), FP8)}
    module = load("fp8-tensor")
    assert without_f32(module.write(tmp_path / "declared", codes)) == {"b.weight"}
    module.config = None
    assert without_f32(module.write(tmp_path / "mixed", module.tensors() | codes)) == {"b.weight"}
    keyed = write_weights(tmp_path / "m.safetensors", codes, {"quantization": "new"})
    assert without_f32(keyed) == {"b.weight"}


def test_the_integers_of_ordinary_models_are_no_codes(tmp_path):
    tensors = {
        "embeddings.position_ids": np.ones((1, 8), np.int64),
        "h.0.attn.bias": np.ones((1, 1, 8, 8), np.uint8),
        "attn.relative_position_index": np.ones((8, 8), np.int32),
        "attn.scale": VECTOR,
        "gate.table": np.ones((8, 8), np.int32),
        "bn.num_batches_tracked": np.ones((), np.int64),
        "rng.state": np.ones(64, np.uint8),
        "attn.W_q": np.ones((8, 8), np.float32),
    }
    assert not warnings_of(write_weights(tmp_path / "model.safetensors", tensors | FLOATS))


def test_the_samples_keep_every_f32(samples):
    patterns = ["safetensors/*.safetensors", "pairs/*/model.gguf", "onnx/*.onnx", "ggml/*.gguf"]
    for pattern in patterns:
        models = list(samples.glob(pattern))
        assert models
        assert "-o stored" not in "".join(map(warnings_of, models))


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
    model = module.write(tmp_path, module.tensors() | module.tensors("b") | {f"a{suffix}": VECTOR})
    assert f"the tensor a{suffix} beside it" in reason_of(model)
    assert module.name in without_f32(model)
    assert cat(model, f"tensors/b{module.suffix}/f32") == module.values.tobytes()


def test_a_scale_beside_codes_that_were_cast_to_a_wide_float(tmp_path):
    module = load("fp8-blocks")
    module.config = None
    module.pieces[".weight"] = module.pieces[".weight"].astype(np.float16)
    assert "a.weight_scale_inv" in reason_of(module.write(tmp_path))
    assert without_f32(tmp_path) == {"a.weight"}


def test_floats_keep_their_f32_beside_a_config_that_was_not_applied(tmp_path):
    module = load("ct-4")
    module.settings["format"] = "dense"
    module.write(tmp_path, {"a.weight": module.values, "a.weight_scale": VECTOR})
    assert not without_f32(tmp_path)
    assert "no tensor is quantized" in warnings_of(tmp_path)
    assert b"hf." not in run("ls", tmp_path, "views").stdout
    assert not warnings_of(write_weights(tmp_path / "other.safetensors", FLOATS))


def test_biases_and_scales_of_activations_leave_a_weight_alone(tmp_path):
    module = load("fp8-tensor")
    module.pieces |= dict.fromkeys([".bias", ".input_scale", ".k_scale", "_norm.weight"], VECTOR)
    assert not warnings_of(module.write(tmp_path))


@pytest.mark.parametrize(
    ("architecture", "weight", "beside", "has_f32"),
    [
        ("llama", q8_0("a.weight"), "a.signs", False),
        ("flux", q8_0("a.weight"), "a.scale", False),
        ("flux", ramp("a.weight", 4, 4), "a.scale", False),
        ("llama", q8_0("blk.0.attn_q.weight"), "blk.0.attn_q.scale", False),  # it does not fit
        ("llama", q8_0("a.weight"), "a.bias", True),
        ("bert", q8_0("cls.weight"), "cls.output.weight", True),
        ("gemma4", q8_0("blk.0.ffn_down_exps.weight"), "blk.0.ffn_down_exps.scale", True),
    ],
)
def test_a_tensor_beside_a_weight_in_gguf(tmp_path, architecture, weight, beside, has_f32):
    keys = {"general.architecture": architecture}
    model = write_gguf(tmp_path / "m.gguf", keys, [weight, ramp(beside, 4)])
    assert without_f32(model) == (set() if has_f32 else {weight.name})
    assert (beside in warnings_of(model)) != has_f32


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
    assert reason_of(module.write(tmp_path)).endswith(f"not understood: {named}")
    assert "a.weight" in without_f32(tmp_path)


def test_a_setting_of_one_module_bears_on_that_one(tmp_path):
    module = load("comfy-int8")
    rotated = {"format": "int8_tensorwise", "convrot": True}
    tensors = module.tensors() | module.tensors("b") | module.tensors("c")
    tensors["a.comfy_quant"] = as_bytes(rotated)
    del tensors["b.comfy_quant"]
    keys = {"_quantization_metadata": json.dumps({"layers": {"b": rotated}})}
    model = write_weights(tmp_path / "m.safetensors", tensors, keys)
    assert without_f32(model) == {"a.weight", "a.comfy_quant", "b.weight"}
    assert "convrot=true" in reason_of(model)


def test_what_is_switched_off_or_names_a_module_is_understood(tmp_path):
    module = load("mlx-4")
    module.settings.update({"a": True, "lm_head": False, "layers.0.rope": False})
    module.settings.update(rotation=None, transforms={}, permuted=[])
    module.config["quantization_config"] = module.settings
    assert not warnings_of(module.write(tmp_path))


@pytest.mark.parametrize(("key", "in_gguf"), [("quant_type", False), ("x.scale_layout", True)])
def test_a_header_key_about_quantization_bears_on_quantized_weights(tmp_path, key, in_gguf):
    tensors = load("fp8-tensor").tensors() | FLOATS
    assert without_f32(write_weights(tmp_path / "a", tensors, {key: "new"})) == {"a.weight"}
    assert not warnings_of(write_weights(tmp_path / "b", FLOATS, {key: "new"}))
    model = write_gguf(tmp_path / "c", {key: "new"}, [q8_0("a.weight"), ramp("norm.weight", 4)])
    assert without_f32(model) == ({"a.weight"} if in_gguf else set())


def test_a_header_key_about_one_weight(tmp_path):
    module = load("fp8-tensor")
    tensors = module.tensors() | module.tensors("b")
    model = write_weights(tmp_path / "m.safetensors", tensors, {"a.weight.layout": "tiled"})
    assert without_f32(model) == {"a.weight"}
    assert "a.weight.layout" in reason_of(model)


def test_slices_keep_their_f32_with_a_warning(tmp_path):
    keys = {"DCP_SHARDING_INFO": "{}", "rope.rotary_dim": "2", "quantize.imatrix.file": "x"}
    (warning,) = warnings_of(write_weights(tmp_path / "m", FLOATS, keys)).splitlines()
    assert warning.endswith("a slice of its weight: DCP_SHARDING_INFO")


def rotated_gguf(folder, values):
    keys = {"prism.hadamard.version": 1}
    return write_gguf(folder / "m.gguf", keys, [Tensor.of("a.weight", values)])


def rotated_mlx(folder, _):
    module = load("mlx-4")
    module.config["model_type"] = "prism_hadamard_qwen35"
    return module.write(folder / "mlx", module.tensors() | {"a.signs": VECTOR})


def rotated_floats(folder, values):
    write_json(folder / "floats/hadamard_packing.json", {"kind": "hadamard-weight-fold"})
    return write_weights(folder / "floats/model.safetensors", {"a.weight": values}).parent


@pytest.mark.parametrize("write", [rotated_gguf, rotated_mlx, rotated_floats])
def test_a_rotated_basis_keeps_its_f32_and_diff_says_so(mount, tmp_path, write):
    values = load("mlx-4").values
    model = write(tmp_path, values)
    original = write_weights(tmp_path / "original.safetensors", {"a.weight": -values})
    assert cat(model, "tensors/a.weight/f32") == values.tobytes()
    assert b"safetensors" not in run("ls", model, "views").stdout
    for rotated in (model, mount(model)):
        report = run("diff", original, rotated, status=1).stdout
        assert b"B's weights are in a rotated basis" in report


def test_a_state_dict_of_zero_3_holds_no_weights(tmp_path):
    empty = np.zeros(0, np.float32)
    tensors = {"a.weight": empty, "a.bias": empty, "rope.inv_freq": VECTOR}
    write_zip(tmp_path / "pytorch_model.bin", {k: tensor_of(v) for k, v in tensors.items()})
    write_json(tmp_path / "config.json", {"model_type": "any"})
    assert without_f32(tmp_path) == {"a.weight", "a.bias"}
    assert b"holds no weights" in run("info", tmp_path).stdout.partition(b"are absent: ")[2]
    for options in ([], ["-o", "stored"]):
        assert b"holds no weights" in run("diff", *options, tmp_path, tmp_path, status=2).stderr
    assert not warnings_of(write_weights(tmp_path / "b", {"a.buffer": empty} | FLOATS))
