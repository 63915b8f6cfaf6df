"""For every element type: stored bytes, and the values that an outside reference gives them."""

from dataclasses import dataclass
from functools import cache

import gguf
import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from support.program import ROOT

# An odd count, which leaves the vector kernels a remainder.
BLOCKS = 1021

PLAIN_TYPES = {
    "F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn, "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2": ml_dtypes.float8_e5m2, "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    "I64": np.int64, "I32": np.int32, "I16": np.int16, "I8": np.int8,
    "U64": np.uint64, "U32": np.uint32, "U16": np.uint16, "U8": np.uint8,
}  # fmt: skip
GGUF_PY_TYPES = [
    "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K",
    "IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ4_NL", "IQ4_XS",
    "TQ1_0", "TQ2_0", "MXFP4", "NVFP4",
]  # fmt: skip
LIBGGML_TYPES = ["Q1_0", "Q8_K"]


@dataclass
class Layout:
    """A block of: scale, offset if there is no center, fifth bits if any, codes."""

    elements: int
    bits: int
    scale_type: str
    center: int | None
    span: int = 1


# No library of today decodes these, so their blocks are packed here from chosen codes.
DEFINED_TYPES = {
    "Q2_0": Layout(64, 2, "<f2", 1),
    "Q4_0_V0": Layout(32, 4, "<f4", 8),
    "Q4_0_V1": Layout(32, 4, "<f4", 8, span=16),
    "Q4_1_V0": Layout(32, 4, "<f4", None),
    "Q4_1_V1": Layout(32, 4, "<f4", None, span=16),
    "Q4_2_V0": Layout(16, 4, "<f2", 8),
    "Q4_3_V0": Layout(16, 4, "<f2", None),
    "Q5_0_V0": Layout(32, 5, "<f2", 16),
    "Q5_1_V0": Layout(32, 5, "<f2", None),
    "Q8_0_V0": Layout(32, 8, "<f4", 0),
}


@dataclass
class Case:
    blocks: NDArray[np.uint8]  # a row for each
    values: NDArray[np.float32]  # likewise


def random_blocks(random, size):
    """Half are any bytes. In the rest, most bytes spell zeros, subnormals, infinities and NaN."""
    blocks = random.integers(0, 256, (BLOCKS, size), np.uint8)
    special = random.choice(
        np.uint8([0, 0, 0, 1, 0x7B, 0x7C, 0x7F, 0x80, 0xFC, 0xFF]), blocks.shape
    )
    chosen = (np.arange(BLOCKS)[:, None] % 2 == 1) & (random.random(blocks.shape) < 0.75)
    return np.where(chosen, special, blocks)


def near_ties(random, dtype):
    """Wide integers at and beside the midpoint of two floats, where rounding twice goes wrong."""
    shifts = np.arange(np.iinfo(dtype).bits - 25)
    midpoints = (2 * random.integers(1 << 23, 1 << 24, (4, 1)) + 1) << shifts
    values = np.add.outer(midpoints, [-1, 0, 1]).ravel()
    return np.concatenate([values, -values]).astype(dtype)


def plain_case(random, dtype):
    size = np.dtype(dtype).itemsize
    blocks = random_blocks(random, size)
    if size <= 2:
        extra = np.arange(256**size, dtype=f"<u{size}")
    else:
        extra = (random.standard_normal(BLOCKS + 1) * 1e6).astype(np.int64).astype(dtype)
        if np.issubdtype(dtype, np.integer):
            extra = np.concatenate([extra, near_ties(random, dtype)])
    blocks = np.concatenate([extra.view(np.uint8).reshape(-1, size), blocks])
    return Case(blocks, blocks.view(dtype).astype(np.float32))


def gguf_py_case(random, name):
    ggml_type = gguf.GGMLQuantizationType[name]
    blocks = random_blocks(random, gguf.GGML_QUANT_SIZES[ggml_type][1])
    return Case(blocks, gguf.dequantize(blocks, ggml_type))


def pack(codes, bits, span):
    planes = codes.reshape(BLOCKS, -1, 8 // bits, span) << np.arange(0, 8, bits)[:, None]
    return planes.sum(axis=2).reshape(BLOCKS, -1).astype(np.uint8)


def defined_case(random, layout):
    def random_scales():
        stored = random_blocks(random, np.dtype(layout.scale_type).itemsize)
        stored[::4] = random.standard_normal((BLOCKS, 1)).astype(layout.scale_type).view("u1")[::4]
        return stored, stored.view(layout.scale_type).astype(np.float32)

    lowest = -128 if layout.bits == 8 else 0
    codes = random.integers(lowest, lowest + 2**layout.bits, (BLOCKS, layout.elements))
    if layout.bits == 5:
        packed = [pack(codes >> 4, 1, 1), pack(codes & 15, 4, layout.span)]
    else:
        packed = [pack(codes, layout.bits, layout.span)]

    stored_scales, scales = random_scales()
    if layout.center is not None:
        return Case(np.hstack([stored_scales, *packed]), np.float32(codes - layout.center) * scales)
    stored_offsets, offsets = random_scales()
    blocks = np.hstack([stored_scales, stored_offsets, *packed])
    return Case(blocks, np.float32(codes) * scales + offsets)


def other_case(random, name):
    every_byte = np.arange(259).astype(np.uint8)[:, None]
    if name == "BOOL":
        return Case(every_byte, np.float32(every_byte != 0))
    if name == "F4":
        nibbles = np.hstack([every_byte & 15, every_byte >> 4])
        return Case(every_byte, nibbles.view(ml_dtypes.float4_e2m1fn).astype(np.float32))
    assert name == "Q8_1"  # Q8_0, with a sum after the scale
    q8_0 = gguf_py_case(random, "Q8_0")
    sums = random_blocks(random, 2)
    return Case(np.hstack([q8_0.blocks[:, :2], sums, q8_0.blocks[:, 2:]]), q8_0.values)


@cache
def case_of(name: str) -> Case:
    random = np.random.default_rng(list(name.encode()))
    with np.errstate(all="ignore"):
        if name in PLAIN_TYPES:
            return plain_case(random, PLAIN_TYPES[name])
        if name in GGUF_PY_TYPES:
            return gguf_py_case(random, name)
        if name in DEFINED_TYPES:
            return defined_case(random, DEFINED_TYPES[name])
        if name in LIBGGML_TYPES:
            with np.load(ROOT / "tests/fixtures/dtypes/libggml.npz") as stored:
                return Case(stored[f"{name}.blocks"], stored[f"{name}.values"])
        return other_case(random, name)
