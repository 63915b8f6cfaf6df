"""views/ and `weightfs diff` on a trained model, against llama.cpp, torch and gguf-py."""

import gguf
import pytest
import torch
from safetensors.torch import load_file

from support.figures import assert_distance, assert_statistics, diff_rows
from support.program import output_of
from support.tree import read_table


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def values_of(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type)


@pytest.fixture(scope="module")
def quantized(trained_gguf):
    return tensors_of(trained_gguf["Q4_K_M"])


@pytest.mark.parametrize("kind", ["F16", "Q4_K_M"])
def test_checksums_are_those_of_llama_gguf_hash(mount, trained_gguf, llama_bin, kind):
    lines = output_of(llama_bin / "llama-gguf-hash", "--xxh64", trained_gguf[kind]).splitlines()
    theirs = {
        f"tensors/{line.rsplit(':', 1)[1]}/raw": line.split()[1] for line in lines if ":" in line
    }
    ours = (mount(trained_gguf[kind]) / "views/checksums.txt").read_text().splitlines()
    assert len(theirs) > 200
    assert {line.split()[1]: line.split()[0] for line in ours} == theirs


def test_statistics_and_diff_agree_with_numpy(mount, trained_gguf, quantized):
    statistics = read_table(mount(trained_gguf["Q4_K_M"]) / "views/stats.tsv")
    distances = diff_rows(trained_gguf["F16"], trained_gguf["Q4_K_M"])
    original = tensors_of(trained_gguf["F16"])
    assert len(statistics) == len(distances) == len(quantized)
    for row in statistics:
        values = values_of(quantized[row["name"]])
        assert_statistics(row, values)
        assert_distance(distances[row["name"]], values_of(original[row["name"]]), values)


@pytest.mark.parametrize(("view", "dtype"), [("f32", torch.float32), ("bf16", torch.bfloat16)])
def test_torch_loads_the_whole_model(mount, trained_gguf, quantized, view, dtype):
    loaded = load_file(mount(trained_gguf["Q4_K_M"]) / f"views/model.{view}.safetensors")
    assert loaded.keys() == quantized.keys()
    for name, tensor in quantized.items():
        assert loaded[name].dtype == dtype
        assert torch.equal(loaded[name], torch.tensor(values_of(tensor)).to(dtype)), name


def test_llama_cpp_runs_a_split_model_as_one_file(mount, trained_gguf, llama_bin, tmp_path):
    original = trained_gguf["Q4_K_M"]
    output_of(
        llama_bin / "llama-gguf-split", "--split-max-tensors", "100", original, tmp_path / "s"
    )
    merged = mount(tmp_path / "s-00002-of-00003.gguf") / "views/model.gguf"

    def completion(model):
        settings = ["-p", "The capital of France is", "-n", "24", "--temp", "0", "-no-cnv"]
        return output_of(llama_bin / "llama-completion", "-m", model, *settings)

    expected = completion(original)
    assert "Paris" in expected
    assert completion(merged) == expected
    assert merged.read_bytes() == original.read_bytes()
