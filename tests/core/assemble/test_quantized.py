"""Quantized checkpoints show the values that their own libraries compute."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import load_file

from bench.quantized_models import write_models
from support.program import cat, run
from support.quantized import CASES, ORIGINAL, load, tiled
from support.safetensors_files import write_json, write_shards
from support.torch_files import tensor_of, write_zip
from support.tree import assert_same_bits, read_f32, read_summary, read_table

CODES = (".qweight", ".weight_packed", "_blocks", "._weight_qdata", ".weight")
CODES += (".W_q", ".weight._data", ".weight._data._data")


def assert_decoded(root, module, name=None):
    assert (root / "warnings.txt").read_text() == ""
    folder = root / "tensors" / (name or module.name)
    assert (folder / "dtype").read_text() == f"{module.dtype}\n"
    assert_same_bits(read_f32(folder), module.values)


def assert_random_ranges(path, values, count):
    """Reads from four threads, with sizes from a byte to a few MB."""
    random = np.random.default_rng(1)
    expected = values.tobytes()
    offsets = random.integers(len(expected), size=count).tolist()
    sizes = (2 ** random.uniform(0, min(21, np.log2(len(expected))), count)).astype(int).tolist()
    with path.open("rb") as file, ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda size, offset: os.pread(file.fileno(), size, offset), sizes, offsets)
        for offset, size, data in zip(offsets, sizes, found, strict=True):
            same = data == expected[offset : offset + size]
            assert same, (offset, size)


@pytest.mark.parametrize("case", CASES)
def test_a_weight_is_listed_and_decoded_as_its_library_does(mount, tmp_path, case):
    module = load(case)
    root = mount(module.write(tmp_path))
    assert_decoded(root, module)
    scalar = cat(tmp_path, f"tensors/{module.name}/f32", "-o", "simd=scalar")
    assert scalar == module.values.tobytes()

    stored = module.tensors()
    codes = next(module.pieces[suffix] for suffix in CODES if suffix in module.pieces)
    for name, piece in (stored | {module.name: codes}).items():
        assert (root / "tensors" / name / "raw").read_bytes() == piece.tobytes()
    owners = {row["name"]: row["part_of"] for row in read_table(root / "tensors.tsv")}
    assert owners == dict.fromkeys(stored, module.name) | {module.name: "-"}
    assert read_summary(root)["parameters"] == str(module.values.size)


@pytest.mark.parametrize(
    ("case", "down", "across"),
    [
        ("gptq-4", 35, 17),  # three bands of the transposition, the last one short
        ("gptq-3", 35, 5),
        ("gptq-8", 35, 5),
        ("gptq-4-shuffled", 18, 17),
        ("gptq-4-shuffled", 1, 1030),  # a row is longer than what is decoded at once
        ("awq", 135, 3),
        ("awq", 1, 1030),
        ("mxfp4", 67, 7),
        ("mlx-4", 9, 17),
        ("ct-4-zeros", 9, 17),
        ("fp8-blocks", 9, 17),
    ],
)
def test_large_weights_read_in_any_range_with_any_cache(mount, tmp_path, case, down, across):
    module = tiled(case, down, across)
    module.write(tmp_path)
    for options in ("", "cache=0", "cache=96K,simd=scalar"):
        root = mount(tmp_path, options)
        assert_random_ranges(root / "tensors" / module.name / "f32", module.values, 30)
        assert_decoded(root, module)


def test_ranges_of_every_case_start_and_end_anywhere(mount, tmp_path):
    """One diffusers folder holds them all, each with a config of its own."""
    modules = {case: load(case) for case in CASES}
    for case, module in modules.items():
        module.write(tmp_path / case)
    write_json(tmp_path / "model_index.json", {case: ["diffusers", "Model"] for case in CASES})
    root = mount(tmp_path)
    assert (root / "warnings.txt").read_text() == ""
    for case, module in modules.items():
        assert_random_ranges(root / "tensors" / f"{case}.{module.name}" / "f32", module.values, 25)


def test_the_models_of_the_benchmark_decode_alike_at_every_level(tmp_path):
    for label, (model, name) in write_models(tmp_path, 96, 896).items():
        assert label.startswith(cat(model, f"tensors/{name}/dtype").decode().strip())
        values = cat(model, f"tensors/{name}/f32")
        assert len(values) == 96 * 896 * 4
        assert np.isfinite(np.frombuffer(values, np.float32)).all()
        assert values == cat(model, f"tensors/{name}/f32", "-o", "simd=scalar,cache=0"), label


@pytest.mark.parametrize("case", ["gptq-4-shuffled", "bnb-nf4-nested", "ct-4-zeros", "nvfp4"])
def test_each_piece_may_lie_in_another_shard(mount, tmp_path, case):
    module = load(case)
    write_json(tmp_path / "config.json", module.config)
    shards = write_shards(tmp_path, [{name: piece} for name, piece in module.tensors().items()])
    assert_decoded(mount(shards[-1]), module)


@pytest.mark.parametrize("case", ["gptq-4-shuffled", "awq"])
def test_pieces_may_lie_in_a_pytorch_file(mount, tmp_path, case):
    module = load(case)
    write_json(tmp_path / "config.json", module.config)
    tensors = {name: tensor_of(piece) for name, piece in module.tensors().items()}
    assert_decoded(mount(write_zip(tmp_path / "pytorch_model.bin", tensors)), module)


@pytest.mark.parametrize(
    ("case", "config", "stem"),
    [
        ("gptq-4-shuffled", {"model_type": "gpt2"}, "h.0.attn.c_attn"),
        ("awq", {"model_type": "gpt2"}, "h.0.mlp.c_proj"),
        ("gptq-4", {}, "model.embed_tokens"),
    ],
)
def test_a_conv1d_or_an_embedding_has_the_axes_of_the_original(mount, tmp_path, case, config, stem):
    module = load(case)
    module.config |= config
    module.values = module.values.T
    assert_decoded(mount(module.write(tmp_path, module.tensors(stem))), module, f"{stem}.weight")


def test_the_config_beside_a_named_file_is_used_and_shown(mount, tmp_path):
    module = load("mlx-3")
    root = mount(module.write(tmp_path) / "model.safetensors")
    assert_decoded(root, module)
    assert (root / "metadata/config.quantization.bits.txt").read_text() == "3\n"


@pytest.mark.parametrize("case", ["gptq-4", "mlx-4", "fp8-blocks"])
def test_stored_shows_the_stored_tensors_alone(mount, tmp_path, case):
    module = load(case)
    root = mount(module.write(tmp_path), "stored")
    assert (root / "warnings.txt").read_text() == ""
    owners = {row["name"]: row["part_of"] for row in read_table(root / "tensors.tsv")}
    assert owners == dict.fromkeys(module.tensors(), "-")
    for name, piece in module.tensors().items():
        assert_same_bits(read_f32(root / "tensors" / name), piece.astype(np.float32))


@pytest.mark.parametrize("case", ["bnb-nf4", "bnb-int8", "fp8-channel", "mlx-mxfp4", "mxfp4"])
def test_single_assembles_what_needs_no_config(mount, tmp_path, case):
    module = load(case)
    assert_decoded(mount(module.write(tmp_path) / "model.safetensors", "single"), module)


@pytest.mark.parametrize(
    ("case", "file", "content"),
    [
        ("gptq-4", "quantize_config.json", {"bits": 4, "group_size": 32}),
        ("awq", "quant_config.json", {"w_bit": 4, "q_group_size": 32, "version": "GEMM"}),
        ("nvfp4", "hf_quant_config.json", {"quantization": {"quant_algo": "NVFP4"}}),
        ("gptq-4-v2", "config.json", {"text_config": load("gptq-4-v2").config}),
    ],
)
def test_settings_are_found_in_their_other_places(mount, tmp_path, case, file, content):
    module = load(case)
    module.config = {"model_type": "llama"}
    write_json(module.write(tmp_path) / file, content)
    assert_decoded(mount(tmp_path), module)


def test_null_in_the_settings_of_a_module_means_mlxs_default(mount, tmp_path):
    module = load("mlx-4")
    module.settings.update(bits=8, group_size=32, a={"bits": 4, "group_size": None})
    assert_decoded(mount(module.write(tmp_path)), module)


def test_gptq_needs_no_index_where_groups_are_in_order(mount, tmp_path):
    module = load("gptq-3")
    del module.pieces[".g_idx"]
    assert_decoded(mount(module.write(tmp_path)), module)


def test_an_index_of_compressed_tensors_that_was_never_filled_in_is_ignored(mount, tmp_path):
    module = load("ct-4")
    module.pieces[".weight_g_idx"] = np.full(64, -1, np.int32)
    assert_decoded(mount(module.write(tmp_path)), module)


def test_openais_own_layout_of_gpt_oss_is_not_transposed(mount, tmp_path):
    module = load("mxfp4")
    module.config = {"num_experts": 2}
    module.pieces = {f".{suffix[1:]}": piece for suffix, piece in module.pieces.items()}
    module.values = module.values.swapaxes(1, 2)
    assert_decoded(mount(module.write(tmp_path)), module)


def list_by_module(config, stem, module):
    config["quantization"][stem] = module.settings


def list_by_pattern(config, stem, module):
    config["quantization_config"].setdefault("dynamic", {})[f"+:{stem}"] = module.settings


def list_as_group(config, stem, module):
    groups = config["quantization_config"]["config_groups"]
    groups[stem] = module.settings["config_groups"]["group_0"]


@pytest.mark.parametrize(
    ("cases", "add_to_config"),
    [
        (["mlx-4", "mlx-2", "mlx-8-experts", "mlx-nvfp4"], list_by_module),
        (["gptq-4-v2", "gptq-3-v2-shuffled", "gptq-8-v2-rows"], list_by_pattern),
        (["ct-4", "ct-3-zeros", "ct-nvfp4", "fp8-partial-blocks", "fp8-tensor"], list_as_group),
    ],
)
def test_modules_may_differ_or_stay_unquantized(mount, tmp_path, cases, add_to_config):
    modules = {f"layers.{number}": load(case) for number, case in enumerate(cases)}
    bias = np.arange(32, dtype=np.float32)
    tensors = {"norm.weight": bias, "layers.0.bias": bias}
    base = load(cases[0])
    for stem, module in modules.items():
        tensors |= module.tensors(stem)
        if stem != "layers.0":
            add_to_config(base.config, stem, module)
    root = mount(base.write(tmp_path, tensors))
    for stem, module in modules.items():
        assert_decoded(root, module, f"{stem}.weight")
    weights = {row["name"] for row in read_table(root / "tensors.tsv") if row["part_of"] == "-"}
    assert weights == {"norm.weight", "layers.0.bias", *(f"{stem}.weight" for stem in modules)}


@pytest.mark.parametrize("case", ["gptq-4-shuffled", "awq", "mlx-4", "bnb-nf4", "fp8-blocks"])
def test_views_and_diff_see_the_weight_and_not_its_pieces(mount, tmp_path, case):
    module = load(case)
    views = mount(module.write(tmp_path)) / "views"
    assert_same_bits(np.load(views / "npy/a.weight.npy"), module.values)
    whole = load_file(views / "model.f32.safetensors")
    assert list(whole) == ["a.weight"]
    assert_same_bits(whole["a.weight"], module.values)
    (row,) = (row for row in read_table(views / "stats.tsv") if row["name"] == "a.weight")
    assert np.float32(row["max"]) == module.values.max()

    report = tmp_path / "diff.tsv"
    report.write_bytes(run("diff", "--tsv", ORIGINAL, tmp_path, status=1).stdout)
    (row,) = read_table(report)
    original = np.frombuffer(cat(ORIGINAL, "tensors/a.weight/f32"), np.float32)
    error = np.linalg.norm(module.values.ravel() - original) / np.linalg.norm(original)
    assert (row["name"], row["status"], row["dtype_b"]) == ("a.weight", "changed", module.dtype)
    assert float(row["rel_l2"]) == pytest.approx(error, rel=1e-4)
    assert error < 0.15


def test_the_state_of_bitsandbytes_may_give_any_rank(mount, tmp_path):
    module = load("bnb-nf4")
    key = ".weight.quant_state.bitsandbytes__nf4"
    state = json.loads(module.pieces[key].tobytes()) | {"shape": [4, 8, 64]}
    module.pieces[key] = np.frombuffer(json.dumps(state).encode(), np.uint8)
    module.values = module.values.reshape(4, 8, 64)
    assert_decoded(mount(module.write(tmp_path)), module)


@pytest.mark.parametrize("case", ["gptq-4", "gptq-4-shuffled", "awq"])
def test_pieces_may_be_strided_themselves(mount, tmp_path, case):
    module = load(case)
    tensors = {}
    for name, piece in module.tensors().items():
        storage = piece.T.copy()
        tensors[name] = tensor_of(storage.T, storage)
    write_json(tmp_path / "config.json", module.config)
    write_zip(tmp_path / "pytorch_model.bin", tensors)
    assert_decoded(mount(tmp_path), module)
