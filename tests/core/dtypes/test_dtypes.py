"""Every element type through a real mount, bit for bit, with and without SIMD."""

import struct
from contextlib import ExitStack
from functools import cache

import gguf
import numpy as np
import pytest
from gguf.scripts.gguf_convert_endian import byteswap_tensors

from support.dtype_cases import GGUF_PY_TYPES, LIBGGML_TYPES, PLAIN_TYPES, case_of
from support.gguf_files import Tensor, write_gguf
from support.legacy_files import llama_bytes
from support.program import mounted
from support.safetensors_files import write_packed
from support.tree import assert_same_bits, read_f32

GGML_IDS = {kind.name: kind.value for kind in gguf.GGMLQuantizationType} | {
    "Q2_0": 42,
    "F8_E4M3": 43,
}
GGUF_PLAIN = [name for name in PLAIN_TYPES if name in GGML_IDS]
GGUF_TYPES = [*GGUF_PLAIN, *GGUF_PY_TYPES, *LIBGGML_TYPES, "Q8_1", "Q2_0"]
SAFETENSORS_TYPES = [*PLAIN_TYPES, "BOOL", "F4"]

# What each id means in GGJT v1 and v2, which hold quantization versions 0 and 1.
GGJT_TYPES = {
    "ggjt1": {"Q4_0_V0": 2, "Q4_1_V0": 3, "Q4_2_V0": 4, "Q4_3_V0": 5, "Q5_0_V0": 6,
              "Q5_1_V0": 7, "Q8_0_V0": 8},
    "ggjt2": {"Q4_0_V1": 2, "Q4_1_V1": 3, "Q5_0": 6, "Q5_1": 7, "Q8_0_V0": 8},
}  # fmt: skip

# llama.cpp's converter swaps these ranges of bytes too, in releases later than our gguf-py.
LATER_SWAPS = {
    "Q1_0": [(0, 2)], "Q2_0": [(0, 2)], "Q4_1": [(0, 2), (2, 4)], "Q5_0": [(0, 2), (2, 6)],
    "Q5_1": [(0, 2), (2, 4), (4, 8)], "Q2_K": [(80, 82), (82, 84)], "Q3_K": [(108, 110)],
    "Q5_K": [(0, 2), (2, 4)], "IQ4_NL": [(0, 2)], "IQ4_XS": [(0, 2), (2, 4)],
    "TQ1_0": [(52, 54)], "TQ2_0": [(64, 66)],
}  # fmt: skip
BIG_ENDIAN_TYPES = [*GGUF_PLAIN, *(kind.name for kind in byteswap_tensors), *LATER_SWAPS]

MODELS = {
    "little.gguf": GGUF_TYPES,
    "big.gguf": BIG_ENDIAN_TYPES,
    "model.safetensors": SAFETENSORS_TYPES,
    **GGJT_TYPES,
}
SIMD = pytest.mark.parametrize("options", ["simd=scalar", ""], ids=["scalar", "default"])


def big_endian_blocks(name):
    blocks = case_of(name).blocks.copy()
    if name in GGUF_PLAIN:
        return blocks[:, ::-1]
    if name in LATER_SWAPS:
        for start, end in LATER_SWAPS[name]:
            blocks[:, start:end] = blocks[:, start:end][:, ::-1]
    elif swap := byteswap_tensors.get(GGML_IDS[name]):
        for block in blocks:
            swap(Tensor(name, (), 0, block), 0)
    return blocks


def ggml_tensors(ids, blocks_of=lambda name: case_of(name).blocks):
    return [
        Tensor(name, case_of(name).values.shape, ggml_id, blocks_of(name).tobytes())
        for name, ggml_id in ids.items()
    ]


@pytest.fixture(scope="module")
def tensors_of(fuse, tmp_path_factory):
    """tensors_of(model, options) is the mounted tensors/, where each is named after its type."""
    folder = tmp_path_factory.mktemp("dtypes")

    write_gguf(folder / "little.gguf", {}, ggml_tensors(GGML_IDS))
    write_gguf(folder / "big.gguf", {}, ggml_tensors(GGML_IDS, big_endian_blocks), big_endian=True)
    cases = {name: case_of(name) for name in SAFETENSORS_TYPES}
    write_packed(
        folder / "model.safetensors",
        {name: (name, case.values.shape, case.blocks.tobytes()) for name, case in cases.items()},
    )
    for container, ids in GGJT_TYPES.items():
        (folder / container).write_bytes(llama_bytes(container, ggml_tensors(ids)))

    with ExitStack() as daemons:

        @cache
        def tensors(model, options=""):
            daemon = mounted(folder / model, tmp_path_factory.mktemp("mount"), options)
            return daemons.enter_context(daemon).root / "tensors"

        yield tensors


def test_no_type_of_gguf_py_is_left_out():
    assert set(GGUF_TYPES) == set(GGML_IDS)


@SIMD
@pytest.mark.parametrize(
    ("model", "name"), [(model, name) for model, names in MODELS.items() for name in names]
)
def test_values_are_those_of_the_reference(tensors_of, model, name, options):
    tensor = tensors_of(model, options) / name
    assert (tensor / "dtype").read_text() == f"{name}\n"
    assert_same_bits(read_f32(tensor), case_of(name).values)


@pytest.mark.parametrize("name", sorted(set(GGUF_TYPES) - set(BIG_ENDIAN_TYPES)))
def test_big_endian_blocks_with_no_convention_are_not_guessed(tensors_of, name):
    tensor = tensors_of("big.gguf") / name
    assert (tensor / "raw").read_bytes() == case_of(name).blocks.tobytes()
    assert not (tensor / "f32").exists()


@pytest.mark.parametrize(("name", "size"), [("F6_E2M3", 6), ("F6_E3M2", 6), ("C64", 64)])
def test_types_with_no_float_reading_keep_their_bytes(mount, tmp_path, name, size):
    content = bytes(range(size))
    tensor = mount(write_packed(tmp_path / "model", {"w": (name, [8], content)})) / "tensors/w"
    assert (tensor / "dtype").read_text() == f"{name}\n"
    assert (tensor / "raw").read_bytes() == content
    assert not (tensor / "f32").exists()


@SIMD
def test_wide_numbers_round_once_to_nearest_even(mount, tmp_path, options):
    # Converting through a double would move values just past a tie onto it, and round down.
    stored_and_rounded = {
        "I32": [(2**24 + 1, 2**24), (-(2**24) - 3, -(2**24) - 4), (2**31 - 1, 2**31)],
        "U32": [(2**31 + 128, 2**31), (2**31 + 129, 2**31 + 256), (2**32 - 1, 2**32)],
        "I64": [(2**62 + 2**38, 2**62), (2**62 + 2**38 + 1, 2**62 + 2**39), (2**31, 2**31)],
        "U64": [(2**63 + 2**39, 2**63), (2**63 + 2**39 + 1, 2**63 + 2**40), (2**64 - 1, 2**64)],
        "F64": [(1 + 2**-24, 1), (1e39, np.inf), (-(2**-150), -0.0), (3 * 2**-150, 2**-148)],
    }
    tensors, expected = {}, {}
    for name, pairs in stored_and_rounded.items():
        stored, expected[name] = zip(*pairs * 23, strict=True)
        tensors[name] = (name, [len(stored)], np.array(stored, PLAIN_TYPES[name]).tobytes())

    root = mount(write_packed(tmp_path / "model", tensors), options)
    for name, values in expected.items():
        assert_same_bits(read_f32(root / "tensors" / name), [float(value) for value in values])


@SIMD
def test_a_q2_0_block_worked_from_its_definition(mount, tmp_path, options):
    block = struct.pack("<e", -0.5) + bytes([0b11_10_01_00, *[0b10_10_10_10] * 14, 0b00_00_00_11])
    root = mount(write_gguf(tmp_path / "model", {}, [Tensor("w", [64], 42, block)]), options)
    expected = [0.5, -0.0, -0.5, -1, *[-0.5] * 56, -1, 0.5, 0.5, 0.5]
    assert_same_bits(read_f32(root / "tensors/w"), expected)
