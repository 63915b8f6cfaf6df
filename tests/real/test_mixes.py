"""The encoders and mixes against libggml and llama-quantize, on GPT-2, whose rows K-quants fit."""

import json

import gguf
import numpy as np
import pytest

from real.converted import converted, imatrix
from support import libggml, mixes
from support.gguf_files import Tensor, write_gguf
from support.program import cat

TYPES = [
    "Q2_K",
    "Q3_K",
    "Q4_K",
    "Q5_K",
    "Q6_K",
    "Q8_0",
    "Q4_0",
    "Q4_1",
    "Q5_0",
    "Q5_1",
    "IQ4_NL",
    "IQ4_XS",
]
WEIGHT = "blk.2.ffn_down.weight"  # It has some of the model's largest outliers.


def tensor_of(path, name):
    return next(np.array(t.data) for t in gguf.GGUFReader(path).tensors if t.name == name)


def odd_rows(trained):
    """Zeros, constants, tiny values, outliers, one sign only, and few distinct values."""
    rows = trained[:8]
    spikes = np.where(np.arange(rows.shape[1]) % 97 == 5, np.float32(3000), np.float32(1))
    constants = np.float32([0, -0.0, 1, -1, 0.37, 1e-20, -1e-40, 900])[:, None] * np.ones_like(rows)
    scaled = [rows * np.float32(scale) for scale in (1e-6, 1e-9, 1e-14, 1e-18)]
    return np.vstack([constants, *scaled, rows * spikes, abs(rows), -abs(rows), np.round(rows * 8)])


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("kind", TYPES)
def test_each_encoder_gives_the_bytes_of_libggml(tmp_path, kind, is_weighted):
    trained = tensor_of(converted("gpt2"), WEIGHT)
    values = np.vstack([trained, odd_rows(trained)])
    model = write_gguf(tmp_path / "model.gguf", {}, [Tensor.of(WEIGHT, values)])
    flags, importance = ["--quantize", "Q8_0", "--tensor-type", f".={kind}"], None
    if is_weighted:
        sums, counts = (tensor_of(imatrix("gpt2"), f"{WEIGHT}.{s}") for s in ("in_sum2", "counts"))
        flags, importance = [*flags, "--imatrix", imatrix("gpt2")], sums / counts
    expected = libggml.quantize(values, gguf.GGMLQuantizationType[kind], importance)
    assert mixes.digest(cat(model, f"tensors/{WEIGHT}/raw", *flags)) == mixes.digest(expected)


@pytest.mark.parametrize(("mix", "form"), [("Q4_K_M", "gguf"), ("Q5_0", "dat"), ("Q3_K_M", None)])
def test_a_whole_file_is_that_of_llama_quantize(mix, form):
    flags = ("--imatrix", imatrix("gpt2", form)) if form else ()
    expected = mixes.llama_quantize(converted("gpt2"), mix, *flags)
    made = cat(converted("gpt2"), f"views/gguf/{mix}.gguf", *flags)
    assert mixes.digest(made) == mixes.digest(expected)


@pytest.mark.parametrize("case", mixes.CASES, ids=mixes.case_id)
def test_the_record_is_what_llama_quantize_makes(tmp_path, case):
    model, flags = mixes.write_case(tmp_path, case)
    made = [mixes.digest(mixes.llama_quantize(model, mix, *flags)) for mix in mixes.MIXES]
    assert made == json.loads(mixes.RECORD.read_text())[mixes.case_id(case)].split()
