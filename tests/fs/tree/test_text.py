"""views/text, against what numpy prints."""

import io
import os

import numpy as np
import pytest

from support.gguf_files import Tensor, write_gguf
from support.program import cat

RANDOM = np.random.default_rng(8)
BITS = RANDOM.integers(1 << 32, size=(3, 70, 211), dtype=np.uint32)
TENSORS = {
    "any_bits": BITS.view("f4"),
    "ties": (BITS[0] & 0x87FF0000 | 0x38000000).view("f4"),  # few bits, so often halfway
    "tens": np.float32(
        [
            [np.nextafter(x, x * y) for y in (0, 1, 2)]
            for x in np.float32(10.0 ** np.arange(-45, 38))
        ]
    ),
    "odd": np.float32([0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1e-45, 3.4028235e38]),
    "scalar": np.array(1.5, "f4"),
    "empty": np.zeros((3, 0), "f4"),
}


def printed(values):
    out = io.BytesIO()
    if values.size:
        rows = values.reshape(-1, values.shape[-1] if values.ndim > 1 else 1)
        np.savetxt(out, rows, "%15.8e", "\t")
    return out.getvalue()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    tensors = [Tensor.of(*pair) for pair in TENSORS.items()]
    return write_gguf(tmp_path_factory.mktemp("text") / "m.gguf", {}, tensors)


@pytest.mark.parametrize("name", TENSORS)
def test_values_are_printed_as_by_savetxt(model, name):
    assert cat(model, f"views/text/{name}.txt") == printed(TENSORS[name])


def test_any_range(mount, model):
    expected = printed(TENSORS["any_bits"])
    path = mount(model) / "views/text/any_bits.txt"
    assert path.stat().st_size == len(expected)
    with path.open("rb") as file:
        for offset in RANDOM.integers(len(expected), size=100).tolist():
            size = int(2 ** RANDOM.uniform(0, 18))
            assert os.pread(file.fileno(), size, offset) == expected[offset : offset + size]
