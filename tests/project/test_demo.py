"""`make demo`, with the bundled models and with a user's own."""

import re
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save_file

from support.make import MODEL, make


def demo(tmp_path, *arguments, status=0):
    """Also insists that it leaves no folder and no mount behind."""
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    output = make("demo", f"TMPDIR={scratch}", *arguments, status=status)
    assert not list(scratch.iterdir())
    assert str(scratch) not in Path("/proc/self/mounts").read_text()
    return output


def shown_values(output):
    return np.array(re.search(r"\$ od [^\n]*\n(.*?)\n\n", output, re.S)[1].split(), np.float32)


def test_shows_true_values_and_what_was_tuned(fuse, tmp_path):
    output = demo(tmp_path)
    name = re.search(r"\$ od .*tensors/(.*)/f32", output)[1]
    (tensor,) = (tensor for tensor in gguf.GGUFReader(MODEL).tensors if tensor.name == name)
    assert tensor.tensor_type.name.startswith("Q")
    expected = gguf.dequantize(tensor.data, tensor.tensor_type).ravel()[:16]
    np.testing.assert_array_equal(shown_values(output), expected)
    tuned = output.split("$ awk")[1].split("$ sort")[0]
    assert set(re.findall(r"blk\.\d\.\w+", tuned)) == {"blk.1.attn_q", "blk.1.attn_v"}
    report = output.split("$ weightfs diff")[1]
    assert "Settings: 0 changed" in report
    assert "paired by their Hugging Face names" in report
    assert float(re.search(r"Largest change: .* rel_l2 ([\d.]+)\.", report)[1]) < 0.1
    assert "Q4_K_M.gguf" in output.split("$ weightfs ls -l")[1]
    assert "soup.gguf" in output.split("$ weightfs diff")[2].split("\n", 1)[1]


def test_compares_two_models_of_a_user(fuse, tmp_path):
    output = demo(tmp_path, f"MODEL={MODEL}", f"OTHER={MODEL.with_name('tuned.gguf')}")
    assert "Largest change: blk.1.attn_q.weight" in output


def test_takes_a_model_whose_names_mean_something_to_a_shell(fuse, tmp_path):
    model = tmp_path / "it's a model, (v2).safetensors"
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    save_file({"a'; exit 7; $(exit 7) *": values}, model)
    np.testing.assert_array_equal(shown_values(demo(tmp_path, f"MODEL={model}")), values.ravel())


def test_says_why_a_file_is_no_model(fuse, tmp_path):
    (tmp_path / "empty.gguf").touch()
    assert "an empty file" in demo(tmp_path, f"MODEL={tmp_path}/empty.gguf", status=2)
