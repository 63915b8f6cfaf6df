"""What cannot be assembled with certainty is shown as stored, with a warning, or fails to read."""

import json
import os
import re

import numpy as np
import pytest

from support.program import cat, run, warnings_of
from support.quantized import CASES, as_bytes, load, without_f32
from support.safetensors_files import write_json, write_shards
from support.tree import assert_same_bits, raises_eio, read_f32, read_table

NOT_WEIGHTS = "are not the weights"
CODES = ("qweight", "_packed", "_blocks", "_qdata", ".W_q", "._data", ".codes")
NF4_STATE = ".weight.quant_state.bitsandbytes__nf4"

# A weight is whole without these.
OPTIONAL = {".g_idx", ".weight_g_idx", ".weight_format", ".global_scale"}
# Of HQQ's many settings, a weight needs two.
OPTIONAL |= load("hqq-4").pieces.keys() - {".W_q", ".scale", ".zero", ".shape", ".packing"}
# One scale fits any size.
ONE_SCALE = {"fp8-tensor", "fp8-modelopt", "fp8-inverse-tensor", "torchao-fp8-tensor"}
ONE_SCALE |= {"bitnet", "bitnet-auto", "comfy-fp8", "awq-marlin-rows"}
# The padding of one tile has room for twice the rows.
ONE_SCALE |= {"torchao-mxfp8-tiles", "torchao-nvfp4-tiles"}


def assert_left_as_stored(model, tensors, reason, *options):
    header, *rows = cat(model, "tensors.tsv", *options).decode().splitlines()
    column = header.split("\t").index("part_of")
    owners = {row.split("\t")[0]: row.split("\t")[column] for row in rows}
    assert owners == dict.fromkeys(tensors, "-")
    warnings = warnings_of(model, *options)
    assert NOT_WEIGHTS in warnings
    assert reason in warnings
    withheld = without_f32(model, *options)
    assert all(name in withheld for name in tensors if name.endswith(CODES))
    return warnings


def configure(**changes):
    return lambda module: module.settings.update(changes)


def replace(suffix, change):
    return lambda module: module.pieces.update({suffix: change(module.pieces.get(suffix))})


def rename(suffix, other):
    return lambda module: module.pieces.update({other: module.pieces.pop(suffix)})


def remove(suffix):
    return lambda module: module.pieces.pop(suffix)


def restate(**changes):
    return replace(NF4_STATE, lambda stored: as_bytes(json.loads(stored.tobytes()) | changes))


def add_group(**weights):
    return lambda module: module.settings["config_groups"].update(other={"weights": weights})


def cut_to_ten_columns(module):
    """Ten codes of 3 bits fill a word in both packings of compressed-tensors."""
    module.pieces[".weight_packed"] = module.pieces[".weight_packed"][:, :1]
    module.pieces[".weight_scale"] = module.pieces[".weight_scale"][:, :1]
    module.pieces[".weight_shape"][1] = 10


FAULTS = [
    ("gptq-4", configure(checkpoint_format="marlin"), "format marlin"),
    ("gptq-4", configure(is_marlin_format=True), "format marlin"),
    ("gptq-4", configure(dynamic={"+:a": {"format": "gptq_v2"}}), "disagree"),
    ("gptq-4", configure(bits=5), "only 2, 3, 4 and 8 bits"),
    ("gptq-4", configure(bits=8), "a.qweight does not fit"),
    ("gptq-4", configure(group_size=16), "a.scales does not fit"),
    ("gptq-4", configure(group_size="many"), "extent of 0"),
    ("gptq-4", configure(quant_method="novel"), "method novel"),
    ("gptq-4", replace(".g_idx", lambda index: index.astype(np.int64)), "expected 64 of I32"),
    ("gptq-4", replace(".qweight", lambda codes: codes.view(np.int16)), "packed into I32"),
    ("gptq-4", replace(".scales", lambda scales: scales.view(np.int16)), "a float is expected"),
    ("gptq-4", replace(".weight", lambda _: np.ones(3, np.float32)), "another tensor is named"),
    ("gptq-4-shuffled", remove(".g_idx"), "desc_act, and there is no g_idx"),
    ("ct-4-shuffled", remove(".weight_g_idx"), "none of the config groups"),
    ("fp8-blocks", replace(".weight_scale_inv", lambda scales: scales[:1, :1]), "no grouping"),
    ("fp8-blocks", rename(".weight", ".gate_up_proj"), "go with a.weight_scale_inv are missing"),
    ("awq", configure(version="exllama"), "version exllama"),
    ("awq", configure(version="gemv"), "group_size"),
    ("awq", configure(version="marlin"), "version marlin"),
    ("awq-gemv", configure(group_size=128), "group_size"),
    ("awq-marlin", configure(group_size=64), "group_size"),
    ("hqq-4", replace(".packing", lambda text: text[::-1]), "its packing"),
    ("hqq-4", replace(".shape", lambda shape: shape * 2), "does not fit"),
    ("quanto-int8", replace(".weight._scale", np.transpose), "for each row"),
    ("awq", configure(quant_method="gptq"), "does not fit"),
    ("mlx-4", configure(bits=8), "not whole groups"),
    ("mlx-4", configure(group_size=32), "a.scales does not fit"),
    ("mlx-4", configure(mode="mxfp4"), "do not go with float scales"),
    ("mlx-mxfp4", configure(a={"mode": "nvfp4"}), "fit no mode"),
    ("bnb-nf4", restate(shape=[32, 65]), "a.weight does not fit"),
    ("bnb-nf4", restate(shape=[2**40, 2**40]), "limit of 2^58"),
    ("bnb-nf4", restate(shape=[1] * 33), "no usable shape"),
    ("bnb-nf4", restate(blocksize=0), "no usable shape or blocksize"),
    ("bnb-nf4", restate(padding=" " * 5000), "limit of 4096 bytes"),
    ("bnb-nf4", replace(NF4_STATE, lambda text: text[:-1]), "bitsandbytes__nf4: "),
    ("bnb-nf4-nested", restate(nested_blocksize=0), "extent of 0"),
    ("bnb-nf4-nested", restate(nested_offset=None), "no nested_offset"),
    ("bnb-int8", replace(".weight_format", lambda _: np.array(2, np.uint8)), "only I8 in rows"),
    ("ct-4", configure(config_groups={}), "none of the config groups"),
    ("ct-4", add_group(num_bits=4, group_size=48), "more than one"),
    ("ct-4", replace(".weight_shape", lambda shape: -shape), "limit of 2^58"),
    ("ct-3-whole-codes", cut_to_ten_columns, "more than one packing"),
    ("fp8-blocks", configure(weight_block_size=None), "no grouping"),
    ("fp8-blocks", configure(weight_block_size=[128, 128]), "no grouping"),
    ("fp8-channel", replace(".weight_scale", np.transpose), "no grouping"),
    ("fp8-channel", replace(".weight_zero_point", lambda _: np.ones(1)), "zero point"),
    ("fp8-tensor", configure(quant_method="novel"), "method novel"),
    ("fp8-tensor", replace(".weight", lambda codes: codes.view(np.int8)), "no grouping"),
    ("fp8-inverse-rows", configure(weight_scale_semantics="square"), "only an inverse"),
    ("ct-int8-zeros", remove(".weight_zero_point"), "no grouping"),
    ("ct-int8-channel", configure(quant_method="modelopt"), "method modelopt"),
    ("ct-mxfp6", configure(config_groups={}), "no grouping"),
    ("autoround-2", configure(packing_format="auto_round:novel"), "auto_round:novel"),
    ("autoround-2", configure(bits=4), "none of the settings"),
    ("autoround-2", configure(extra_config={"b": {"group_size": 48}}), "more than one"),
    ("bitnet", configure(linear_class="novel"), "novel"),
    ("comfy-int8", replace(".comfy_quant", lambda _: as_bytes({"format": "int4"})), "int4"),
    ("comfy-nvfp4", replace(".weight_scale", lambda scales: scales[:144]), "256 x 8"),
    ("torchao-int8", lambda module: module.header.clear(), "no key a.weight"),
    ("torchao-int8", lambda module: module.header.update({".weight": "{"}), "the key a.weight"),
    ("mxfp4", replace("_scales", lambda scales: scales.astype(np.float16)), "U8 is expected"),
    ("nvfp4", configure(quant_algo="NVFP4_AWQ"), "NVFP4_AWQ"),
    ("nvfp4", replace(".pre_quant_scale", lambda _: np.ones(64)), "pre_quant_scale"),
]


@pytest.mark.parametrize(("case", "spoil", "reason"), FAULTS)
def test_a_fault_is_named(tmp_path, case, spoil, reason):
    module = load(case)
    spoil(module)
    assert_left_as_stored(module.write(tmp_path), module.tensors(), reason)


@pytest.mark.parametrize("case", CASES)
def test_no_piece_may_be_missing(tmp_path, case):
    module = load(case)
    optional = OPTIONAL | ({".comfy_quant"} if case == "comfy-fp8" else set())
    needed = {f"m{n}": suffix for n, suffix in enumerate(module.pieces.keys() - optional)}
    tensors = {}
    for stem, suffix in needed.items():
        tensors |= module.tensors(stem)
        del tensors[stem + suffix]
    warnings = assert_left_as_stored(module.write(tmp_path, tensors), tensors, "")
    for stem, suffix in needed.items():
        assert re.search(rf"[:,] {stem}\b", warnings), suffix


@pytest.mark.parametrize("case", CASES)
def test_no_piece_may_be_empty_or_too_long(tmp_path, case):
    module = load(case)
    tensors = {}
    for number, (suffix, piece) in enumerate(module.pieces.items()):
        if case.startswith("hqq") and suffix in OPTIONAL:
            continue
        tensors |= module.tensors(f"empty{number}") | {f"empty{number}{suffix}": piece.ravel()[:0]}
        if piece.size > 2 and case not in ONE_SCALE:
            doubled = np.concatenate([piece, piece])
            tensors |= module.tensors(f"long{number}") | {f"long{number}{suffix}": doubled}
    assert_left_as_stored(module.write(tmp_path, tensors), tensors, "is empty")


@pytest.mark.parametrize("case", ["gptq-4", "awq", "mlx-4", "ct-4", "fp8-blocks", "nvfp4"])
def test_single_does_not_guess_what_only_the_config_says(tmp_path, case):
    module = load(case)
    file = module.write(tmp_path) / "model.safetensors"
    assert_left_as_stored(file, module.tensors(), "no config", "-o", "single")


def test_configs_that_disagree_on_the_version_of_gptq(tmp_path):
    module = load("gptq-4")
    write_json(module.write(tmp_path) / "quantize_config.json", {"format": "gptq_v2"})
    assert_left_as_stored(tmp_path, module.tensors(), "disagree")


def test_an_unknown_method_with_unknown_names(tmp_path):
    module = load("gptq-4")
    module.settings["quant_method"] = "aqlm"
    tensors = {"a.codes": module.pieces[".qweight"], "a.codebooks": module.pieces[".scales"]}
    assert_left_as_stored(module.write(tmp_path, tensors), tensors, "quant_method=aqlm")


@pytest.mark.parametrize(("suffix", "reason"), [(".scale", "no config"), (".factor", "beside it")])
def test_fp8_beside_a_scale_of_another_name_needs_no_config_to_warn(tmp_path, suffix, reason):
    module = load("fp8-tensor")
    module.config = None
    rename(".weight_scale", suffix)(module)
    assert_left_as_stored(module.write(tmp_path), module.tensors(), reason)


def test_broken_modules_spare_the_others_and_share_a_warning(mount, tmp_path):
    module = load("mlx-4")
    tensors = module.tensors()
    tensors |= {f"broken.{number}.weight": module.pieces[".weight"] for number in range(500)}
    root = mount(module.write(tmp_path, tensors))
    assert_same_bits(read_f32(root / "tensors/a.weight"), module.values)
    warning, _ = (root / "warnings.txt").read_text().splitlines()
    assert warning.count("broken.") - 1 + int(re.search(r"(\d+) more$", warning)[1]) == 500


@pytest.mark.parametrize("group", [2, -1, 2**31 - 1])
def test_an_index_out_of_range_fails_at_open(mount, tmp_path, group):
    module = load("gptq-4-shuffled")
    module.pieces[".g_idx"][-1] = group
    path = "tensors/a.weight/f32"
    result = run("cat", module.write(tmp_path), path, status=1)
    assert f"a.g_idx names group {group}, of 2".encode() in result.stderr
    assert not result.stdout
    with raises_eio():
        os.open(mount(tmp_path) / path, os.O_RDONLY)


def shard_and_cut(folder, module, suffix):
    """Puts one piece in a shard of its own, and cuts its last byte off."""
    tensors = module.tensors()
    piece = {f"a{suffix}": tensors.pop(f"a{suffix}")}
    write_json(folder / "config.json", module.config)
    last = write_shards(folder, [tensors | module.tensors("whole"), piece])[-1]
    os.truncate(last, last.stat().st_size - 1)


@pytest.mark.parametrize(
    ("case", "suffix"),
    [
        ("gptq-4", ".qweight"),
        ("gptq-4", ".g_idx"),
        ("mlx-4", ".biases"),
        ("nvfp4", ".weight_scale_2"),
        ("bnb-nf4-nested", ".weight.nested_quant_map"),
    ],
)
def test_a_weight_with_a_piece_cut_off_fails_at_open(mount, tmp_path, case, suffix):
    module = load(case)
    shard_and_cut(tmp_path, module, suffix)
    root = mount(tmp_path)
    assert (root / "tensors/a.weight/dtype").read_text() == f"{module.dtype}\n"
    with raises_eio():
        os.open(root / "tensors/a.weight/f32", os.O_RDONLY)
    assert_same_bits(read_f32(root / "tensors/whole.weight"), module.values)


def test_a_weight_whose_shape_is_cut_off_stays_as_stored(mount, tmp_path):
    shard_and_cut(tmp_path, load("bnb-nf4"), NF4_STATE)
    root = mount(tmp_path)
    assert "bitsandbytes__nf4 is cut off" in (root / "warnings.txt").read_text()
    dtypes = {row["name"]: row["dtype"] for row in read_table(root / "tensors.tsv")}
    assert (dtypes["a.weight"], dtypes["whole.weight"]) == ("U8", "BNB_NF4")


def test_a_change_to_the_shard_of_the_scales_fails_the_read(mount, tmp_path):
    module = load("awq")
    write_json(tmp_path / "config.json", module.config)
    tensors = module.tensors()
    scales = {"a.scales": tensors.pop("a.scales")}
    last = write_shards(tmp_path, [tensors, scales])[-1]
    os.utime(last, (0, 0))
    root = mount(tmp_path)
    with last.open("r+b") as file:
        file.seek(-2, os.SEEK_END)
        file.write(b"\0\0")
    with pytest.raises(OSError):
        (root / "tensors/a.weight/f32").read_bytes()
