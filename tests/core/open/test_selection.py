"""--only and --exclude, outside `weightfs diff`."""

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load

from support.pairs import write_pair
from support.program import cat, refusal, run, tensor_names
from support.safetensors_files import write_weights


@pytest.fixture
def pair(tmp_path):
    return write_pair("llama", tmp_path)


def test_globs_choose_by_the_names_that_the_tree_has(pair):
    flags = "--only", "blk.0.attn_[qk].*", "--only", "output*", "--exclude", "*norm*"
    expected = ["blk.0.attn_k.weight", "blk.0.attn_q.weight", "output.weight"]
    assert tensor_names(pair[0], *flags) == expected
    assert sorted(load(cat(pair[0], "views/model.f32.safetensors", *flags))) == expected
    assert tensor_names(pair[0], "--only", "lm_*", "--names", "hf") == ["lm_head.weight"]
    assert "leave no tensor" in refusal(pair[0], "--only", "lm_*")


def test_whole_models_are_absent_once_a_tensor_is_left_out(pair, mount):
    def views(model, options):
        return {path.name for path in (mount(model, options) / "views").iterdir()}

    whole = {"hf.f32", "hf.bf16", "hf.f16", "gguf", "model.gguf"}
    assert whole <= views(pair[0], "exclude=nothing")
    for model in pair:
        assert not whole & views(model, "exclude=*norm*")
    assert b"has left tensors out" in run("info", "--exclude", "*norm*", pair[0]).stdout


def test_the_choice_comes_after_quantizing(pair):
    path = "tensors/output.weight/raw"
    assert cat(pair[0], path, "--only", "output.*", "--quantize", "F16") == cat(
        pair[0], path, "--quantize", "F16"
    )


def test_pieces_go_with_their_weight(tmp_path):
    codes = np.ones((2, 2), ml_dtypes.float8_e4m3fn)
    arrays = {
        f"{name}.{end}": array
        for name in "ab"
        for end, array in (("weight", codes), ("weight_scale", np.float32([2])))
    }
    model = write_weights(tmp_path / "m.safetensors", arrays)
    assert tensor_names(model, "--only", "a.weight") == ["a.weight", "a.weight_scale"]
    assert tensor_names(model, "--exclude", "a.weight") == ["b.weight", "b.weight_scale"]
    assert tensor_names(model, "--only", "*_scale") == ["a.weight_scale", "b.weight_scale"]
