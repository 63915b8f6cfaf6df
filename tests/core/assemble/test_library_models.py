"""Whole models that their libraries saved give the weights that those libraries compute."""

import json
import shutil

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load as load_safetensors

from support.program import cat, refusal, run, warnings_of
from support.quantized import FIXTURES, load, without_f32
from support.safetensors_files import write_json, write_weights
from support.torch_files import Call, Global, floats, tensor_of, write_zip
from support.tree import assert_same_bits, read_f32, read_summary, read_table

MODELS = FIXTURES / "models"
PARAMETRIZED = MODELS / "parametrized.pt"


@pytest.mark.parametrize(
    "name", ["torchao.pt", "hqq.pt", "quanto", "bnb-gpt2", "modelopt-tiles.safetensors"]
)
def test_a_quantized_model(mount, name):
    root = mount(MODELS / name)
    assert (root / "warnings.txt").read_text() == ""
    for tensor, values in np.load(MODELS / f"{name}.npz").items():
        assert_same_bits(read_f32(root / "tensors" / tensor), values)


def test_quantos_groups_have_no_shape_without_a_bias_or_a_config():
    model = MODELS / "quanto/model.safetensors"
    assert "does not record its shape" in warnings_of(model, "-o", "single")
    assert "model.layers.0.mlp.down_proj.weight._data._data" in without_f32(model, "-o", "single")
    assert cat(model, "tensors/model.norm.extra.weight/shape", "-o", "single") == b"3 192\n"


def test_modelopts_whole_tiles_could_be_in_either_order(tmp_path):
    module = load("nvfp4")
    pieces = {name: np.tile(t, (4, 1)) if t.ndim else t for name, t in module.tensors().items()}
    write_json(tmp_path / "config.json", module.config)
    write_weights(tmp_path / "model.safetensors", pieces)
    assert cat(tmp_path, "tensors/a.weight/f32") == np.tile(module.values, (4, 1)).tobytes()
    keys = {"quantization_config": json.dumps(module.settings)}
    write_weights(tmp_path / "model.safetensors", pieces, keys)
    assert "a.weight" in without_f32(tmp_path)
    assert "scales in tiles" in warnings_of(tmp_path)
    write_weights(tmp_path / "model.safetensors", module.tensors(), keys)
    assert cat(tmp_path, "tensors/a.weight/f32") == module.values.tobytes()


def test_weight_norm_and_pruning_give_the_weights_that_torch_computes(mount):
    root = mount(PARAMETRIZED)
    assert (root / "warnings.txt").read_text() == ""
    expected = np.load(MODELS / "parametrized.pt.npz")
    for name, values in expected.items():
        np.testing.assert_allclose(read_f32(root / "tensors" / name), values, rtol=4e-7)
    owners = {row["part_of"] for row in read_table(root / "tensors.tsv")}
    assert owners == {"-", *expected}
    assert read_summary(root)["parameters"] == str(8 * (60 + 3) + 20 + 4)


def test_whole_model_views_keep_the_pieces_that_the_module_loads(mount):
    view = "views/model.f32.safetensors"
    whole = cat(PARAMETRIZED, view)
    assert whole == cat(PARAMETRIZED, view, "-o", "stored")
    assert whole == cat(mount(PARAMETRIZED), view)
    assert {"old_0.weight_g", "pruned.weight_mask"} < load_safetensors(whole).keys()


def test_a_changed_weight_cannot_be_loaded_in_the_place_of_its_pieces(tmp_path):
    model = write_json(tmp_path / "model/config.json", {"model_type": "any"}).parent
    shutil.copy(PARAMETRIZED, model / "pytorch_model.bin")
    factors = {"pruned.lora_A.weight": floats(2, 5), "pruned.lora_B.weight": floats(4, 2)}
    adapter = write_weights(tmp_path / "adapter/adapter_model.safetensors", factors).parent
    write_json(adapter / "adapter_config.json", {"peft_type": "LORA", "r": 2, "lora_alpha": 2})
    assert b"hf.f32" in run("ls", model, "views").stdout
    assert b"hf.f32" not in run("ls", "--lora", adapter, model, "views").stdout


def test_other_tensors_with_such_endings_are_no_pieces(tmp_path):
    names = ["att.time_maa_g", "att.time_maa_v", "a.weight_orig", "a.weight_u", "a.weight_v"]
    names += ["b.weight", "b.weight_orig", "b.weight_mask"]
    tensors = dict.fromkeys(names, floats(4)) | {"c.weight_g": floats(3), "c.weight_v": floats(4)}
    assert cat(write_weights(tmp_path / "m", tensors), "tensors.tsv").count(b"\t-\n") == len(
        tensors
    )


@pytest.fixture
def hunyuan(tmp_path):
    stored = tensor_of(floats(2, 3).astype(ml_dtypes.float8_e4m3fn).view(np.uint8))
    arguments = (*stored.arguments[:6], Global("torch.float8_e4m3fn"))
    codes = Call("torch._utils._rebuild_tensor_v3", arguments)
    state = {"module": {"blocks.0.qkv.weight": codes, "blocks.1.qkv.weight": codes}}
    return write_zip(tmp_path / "mp_rank_00_model_states_fp8.pt", state)


def test_hunyuan_videos_scales_lie_in_a_file_beside_it(tmp_path, hunyuan):
    first, second = (f"module.blocks.{number}.qkv.weight" for number in range(2))
    assert without_f32(hunyuan) == {first, second}
    scales = tmp_path / "mp_rank_00_model_states_fp8_map.pt"
    write_zip(scales, {"blocks.0.qkv": tensor_of(np.array(0.25, np.float32))})
    for model in (hunyuan, tmp_path):
        assert cat(model, f"tensors/{first}/f32") == (floats(2, 3) / 4).tobytes()
        assert without_f32(model) == {second}
    scales.write_bytes(b"no model")
    assert "fp8_map.pt" in refusal(hunyuan)


def test_the_file_of_scales_may_not_lie_outside_the_folder(tmp_path, tmp_path_factory, hunyuan):
    outside = write_zip(
        tmp_path_factory.mktemp("other") / "private.pt", {"a": tensor_of(floats(1))}
    )
    (tmp_path / "mp_rank_00_model_states_fp8_map.pt").symlink_to(outside)
    assert "--follow-links" in refusal(hunyuan)
