"""Quantized ONNX weights. onnxruntime gives the true values, by a product with the identity."""

import gguf
import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization

from support.onnx_files import (
    CONTRIB,
    dequantized,
    graph_of,
    integer_layer,
    model_of,
    node,
    random_array,
    run_graph,
    scales,
    write_onnx,
)
from support.program import cat, run, warnings_of
from support.quantized import without_f32
from support.tree import assert_same_bits


def table(path, *arguments):
    rows = [line.split("\t") for line in cat(path, "tensors.tsv", *arguments).decode().splitlines()]
    return {name: (dtype, part_of) for name, dtype, *_, part_of in rows[1:]}


def values(path, name="w", *arguments):
    files = run("cat", *arguments, path, f"tensors/{name}/shape", f"tensors/{name}/f32")
    assert files.stderr == b""
    shape, data = files.stdout.split(b"\n", 1)
    return np.frombuffer(data, "<f4").reshape([int(extent) for extent in shape.split()])


@pytest.fixture
def save(tmp_path):
    return lambda model: write_onnx(tmp_path / "m.onnx", model)


def eye(size):
    return {"x": np.eye(size, dtype=np.float32)}


GROUPINGS = {
    "tensor": ((), {}),
    "tensor as a list": ((1,), {}),
    "default axis": ((37,), {}),
    "first axis": ((3,), {"axis": 0}),
    "last axis": ((5,), {"axis": -1}),
    "blocks of rows": ((3, 3, 5), {"axis": 1, "block_size": 16}),
    "blocks in rows": ((3, 37, 3), {"axis": 2, "block_size": 2}),
    "blocks of matrices": ((2, 37, 5), {"axis": -3, "block_size": 2}),
}


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("dtype", ["I8", "U8", "I4", "U4", "I16", "U16", "I32", "F8_E4M3"])
def test_dequantize_linear(save, dtype, grouping):
    shape, attributes = GROUPINGS[grouping]
    zero = None if dtype in ("I32", "F8_E4M3") else random_array(dtype, *shape)
    model = dequantized(random_array(dtype, 3, 37, 5), scales(*shape), zero, **attributes)
    assert_same_bits(values(save(model)), run_graph(model))


@pytest.mark.parametrize("dtype", ["I2", "U2", "F4", "F8_E5M2"])
def test_dequantize_linear_of_newer_types(save, dtype):
    model = dequantized(random_array(dtype, 5, 33), scales(5, 3), axis=1, block_size=16)
    model.opset_import[0].version = 25
    assert_same_bits(values(save(model)), ReferenceEvaluator(model).run(None, {})[0])


def test_a_large_weight_with_half_precision_scales_in_external_data(tmp_path):
    scale = scales(19, 301, dtype=np.float16)
    zero = random_array("U4", 19, 301)
    model = dequantized(random_array("U4", 601, 301), scale, zero, axis=0, block_size=32)
    path = write_onnx(tmp_path / "m.onnx", model, location="data")
    assert_same_bits(values(path).astype(np.float16), run_graph(model))
    assert_same_bits(values(path, "w", "-o", "simd=scalar,cache=0"), values(path))


def test_pieces(save):
    model = dequantized(random_array("I8", 2, 4), scales(), random_array("I8"))
    path = save(model)
    pieces = {"w_quantized": "I8", "s": "F32", "z": "I8"}
    assert table(path) == {"w": ("ONNX_I8", "-")} | {n: (t, "w") for n, t in pieces.items()}
    assert table(path, "-o", "stored") == {n: (t, "-") for n, t in pieces.items()}
    assert cat(path, "tensors/w/raw") == random_array("I8", 2, 4).tobytes()
    assert b"parameters: 8\nbits_per_weight: 13.00\n" in cat(path, "summary.txt")


@pytest.mark.parametrize(
    ("stored", "shown"),
    [("a_Q4", "a"), ("a_DQ_Q8", "a"), ("a_Q4G32", "a"), ("a_Bnb4", "a"), ("a_G1", "a_G1"),
     ("codes", "codes"), ("s_quantized", "s_quantized"), ("_quantized", "_quantized")],
)  # fmt: skip
def test_names(save, stored, shown):
    tensors = {stored: random_array("I8", 2), "s": scales()}
    path = save(model_of([node("DequantizeLinear", list(tensors), ["y"])], tensors))
    assert table(path).keys() == {stored, shown, "s"}
    assert table(path)[shown] == ("ONNX_I8", "-")


def test_edges_decide_and_not_names(save):
    """The edges lead through Gather, Identity and Constant, in a subgraph that shadows a name."""
    own_scale = node(
        "Constant", [], ["w_zero_point"], value=numpy_helper.from_array(scales(seed=1))
    )
    inner = [
        own_scale,
        node("Identity", ["w_scale"], ["zero"]),
        node("Gather", ["w_quantized", "ids"], ["picked"]),
        node("DequantizeLinear", ["picked", "w_zero_point", "zero"], ["y"]),
    ]
    tensors = {"w_quantized": random_array("U8", 4, 3), "w_scale": np.uint8(7)}
    inputs = {"ids": np.arange(4)}
    expected = run_graph(model_of(inner, tensors, inputs, ["y"]), inputs)
    outer = [node("If", ["c"], ["r"], then_branch=graph_of(inner, outputs=["y"]))]
    assert_same_bits(
        values(save(model_of(outer, tensors | {"w_zero_point": np.int8(1)}))), expected
    )


@pytest.mark.parametrize("shape", [(), (5,)])
@pytest.mark.parametrize("operation", ["MatMulInteger", "DynamicQuantizeMatMul"])
def test_integer_products(save, operation, shape):
    tensors = {"w_quantized": random_array("U8", 7, 5), "s": scales(*shape)}
    tensors["z"] = random_array("U8", *shape)
    nodes = [node(operation, ["x", *tensors], ["y"], domain=CONTRIB)]
    if operation == "MatMulInteger":
        nodes = integer_layer(operation, "fc", "w_quantized")
    inputs = {"x": 255 * eye(7)["x"]}  # so that the activation's scale is 1
    model = model_of(nodes, tensors, inputs, ["y"])
    np.testing.assert_allclose(values(save(model)), run_graph(model, inputs) / 255, rtol=3e-7)


def test_an_embedding_that_feeds_an_integer_product(tmp_path):
    """Both of its operands are stored, and so are both scales."""
    original = {"table": scales(4, 3) - 0.2, "w": 9 * scales(3, 5)}
    nodes = [node("Gather", ["table", "ids"], ["x"], "a"), node("MatMul", ["x", "w"], ["y"], "b")]
    path = write_onnx(tmp_path / "m.onnx", model_of(nodes, original, {"ids": np.arange(2)}, ["y"]))
    quantization.quantize_dynamic(path, path)
    for name, array in original.items():
        np.testing.assert_allclose(values(path, name), array, atol=array.max() / 127)
        assert table(path)[name][0].startswith("ONNX_")


@pytest.mark.parametrize("order", [1, -1])
def test_the_scale_of_a_static_activation_is_not_the_weight_s(save, order):
    nodes = integer_layer("MatMulInteger", "fc", "w_quantized")
    nodes[:2] = [
        node("QuantizeLinear", ["x", "xs", "xz"], ["xq"]),
        node("Mul", ["xs", "s"][::order], ["both"]),
    ]
    tensors = {"w_quantized": random_array("U8", 3, 5), "s": scales(), "z": np.uint8(9)}
    model = model_of(nodes, tensors | {"xs": np.float32(0.5), "xz": np.uint8(0)}, eye(3), ["y"])
    assert_same_bits(values(save(model)), run_graph(model, eye(3)))


def test_conv_integer(save):
    tensors = {"w_quantized": random_array("U8", 4, 3, 1, 1), "s": scales(), "z": np.uint8(100)}
    inputs = {"x": 255 * eye(3)["x"].reshape(3, 3, 1, 1)}
    model = model_of(integer_layer("ConvInteger", "c", "w_quantized"), tensors, inputs, ["y"])
    expected = run_graph(model, inputs).swapaxes(0, 1) / 255
    np.testing.assert_allclose(values(save(model)), expected, rtol=3e-7)


def n_bits(bits, columns, zeros, extra=(), **attributes):
    blocks = -(-columns // 16)
    tensors = {"w_Q4": random_array("U8", 5, blocks, 2 * bits), "s": scales(5 * blocks)}
    if zeros == "packed":
        tensors["z"] = random_array("U8", 5 * -(-blocks * bits // 8))
    elif zeros == "float":
        tensors["z"] = 9 * scales(5, blocks)
    attributes = {"K": columns, "N": 5, "bits": bits, "block_size": 16} | attributes
    nodes = [node("MatMulNBits", ["x", *tensors, *extra], ["y"], domain=CONTRIB, **attributes)]
    return model_of(nodes, tensors, eye(columns), ["y"])


@pytest.mark.parametrize("columns", [64, 37])
@pytest.mark.parametrize(
    ("bits", "zeros"), [(4, "float"), *((b, z) for b in (2, 4, 8) for z in ("none", "packed"))]
)
def test_mat_mul_n_bits(save, bits, columns, zeros):
    model = n_bits(bits, columns, zeros)
    path = save(model)
    tolerance = 2e-6 if zeros == "float" else 0  # onnxruntime multiplies the zero out
    np.testing.assert_allclose(values(path), run_graph(model, eye(columns)).T, 0, tolerance)
    assert table(path)["w"] == (f"ONNX_NBITS_{bits}", "-")


@pytest.mark.parametrize("kind", [0, 1])
def test_mat_mul_bnb4(save, kind):
    tensors = {"w_Bnb4": random_array("U8", 130), "absmax": scales(17)}
    attributes = {"K": 37, "N": 7, "block_size": 16, "quant_type": kind}
    nodes = [node("MatMulBnb4", ["x", *tensors], ["y"], domain=CONTRIB, **attributes)]
    model = model_of(nodes, tensors, eye(37), ["y"])
    np.testing.assert_array_equal(values(save(model)), run_graph(model, eye(37)).T)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(("dtype", "bits"), [("I4", 4), ("U4", 4), ("U8", 4), ("U8", 8)])
def test_gather_block_quantized(save, dtype, bits, has_zeros):
    per_element = 8 // bits if dtype == "U8" else 1
    tensors = {"w_Q4": random_array(dtype, 5, 48 // per_element), "s": scales(5, 3)}
    if has_zeros:
        tensors["z"] = random_array(dtype, 5, -(-3 // per_element))
    inputs = {"ids": np.arange(5)}
    names = ["w_Q4", "ids", *list(tensors)[1:]]
    nodes = [node("GatherBlockQuantized", names, ["y"], domain=CONTRIB, block_size=16, bits=bits)]
    model = model_of(nodes, tensors, inputs, ["y"])
    assert_same_bits(values(save(model)), run_graph(model, inputs))


CAST = node("Cast", ["w_quantized"], ["c"], to=TensorProto.FLOAT)


@pytest.mark.parametrize("shape", [(), (5,), (4, 1), (3, 1, 1), (3, 4, 1), (3, 4, 5)])
@pytest.mark.parametrize("form", ["product", "reversed", "quotient", "affine"])
def test_codes_that_are_cast_and_scaled(save, form, shape):
    tensors = {"w_quantized": random_array("I8", 3, 4, 5), "s": scales(*shape)}
    nodes = [CAST, node("Div" if form == "quotient" else "Mul", ["c", "s"], ["y"])]
    if form == "reversed":
        nodes[1] = node("Mul", ["s", "c"], ["y"])
    if form == "affine":
        tensors |= {"z": random_array("U8", *shape), "b": scales(*shape, seed=1)}
        nodes[1:] = [
            node("Cast", ["z"], ["zeros"], to=TensorProto.FLOAT),
            node("Sub", ["c", "zeros"], ["d"]),
            node("Mul", ["d", "s"], ["m"]),
            node("Add", ["b", "m"], ["y"]),
        ]
    model = model_of(nodes, tensors, outputs=["y"])
    assert_same_bits(values(save(model)), run_graph(model))


def packed(blocks, name, shape):
    nodes = [node("DequantizePacked", ["w_quantized"], ["y"], format=name, shape=shape)]
    return model_of(nodes, {"w_quantized": blocks}, outputs=["y"])


@pytest.mark.parametrize("kind", ["Q4_0", "Q8_0", "Q4_K", "IQ2_XXS", "MXFP4"])
def test_dequantize_packed(save, kind):
    elements, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    model = packed(random_array("U8", 6 * size) % 100, f"gguf:{kind.lower()}", [3, 2 * elements])
    model.opset_import[0].version = 29
    path = save(model)
    assert_same_bits(values(path), ReferenceEvaluator(model).run(None, {})[0])
    assert table(path)["w"] == (kind, "-")


def test_a_renamed_weight_counts_as_it_is_stored(save):
    nodes = [
        node("Cast", ["onnx::MatMul_1_quantized"], ["c"], to=TensorProto.FLOAT),
        node("Mul", ["s", "c"], ["w"]),
        node("MatMul", ["x", "w"], ["y"], "/fc/MatMul"),
    ]
    path = save(
        model_of(nodes, {"onnx::MatMul_1_quantized": random_array("I8", 16, 4), "s": scales()})
    )
    assert_same_bits(values(path, "fc.weight", "--names", "hf"), values(path, "onnx::MatMul_1").T)
    renamed = cat(path, "summary.txt", "--names", "hf")
    assert renamed.replace(b"names: hf\n", b"") == cat(path, "summary.txt")
    assert b"bits_per_weight: 8.50\n" in renamed


def test_masks_and_plain_casts_are_no_codes(save):
    nodes = [
        node("Slice", ["triangle", "from", "to"], ["part"]),
        node("Cast", ["part"], ["allowed"], to=TensorProto.BOOL),
        node("Cast", ["w"], ["c"], to=TensorProto.FLOAT),
        node("MatMul", ["x", "c"], ["y"]),
    ]
    tensors = {"triangle": random_array("U8", 8, 8), "w": random_array("F8_E4M3", 8, 8)}
    assert not warnings_of(save(model_of(nodes, tensors)))


def disputed():
    tensors = {"w_quantized": random_array("I8", 2, 2), "s": scales(), "t": scales(seed=1)}
    return model_of(
        [node("DequantizeLinear", ["w_quantized", s], [s + "y"]) for s in "st"], tensors
    )


def with_nodes(*nodes):
    return model_of(nodes, {"w_quantized": random_array("I8", 8, 8), "s": scales(8)})


CODES = random_array("I8", 4, 6)
LEFT_AS_STORED = {
    "disagree": disputed,
    "does not fit": lambda: dequantized(CODES, scales(4), axis=1),
    "of s does not fit": lambda: dequantized(CODES, scales(3, 4), axis=1, block_size=2),
    "of z does not fit": lambda: dequantized(CODES, scales(6), random_array("I8", 4)),
    "axis or block size": lambda: dequantized(CODES, scales(4), axis=2),
    "float is expected": lambda: dequantized(CODES, np.int32(2)),
    "computed": lambda: with_nodes(node("DequantizeLinear", ["w_quantized", "x"], ["y"])),
    "cannot be found": lambda: with_nodes(node("MatMulInteger", ["x", "w_quantized"], ["y"])),
    "moved": lambda: with_nodes(
        node("Transpose", ["w_quantized"], ["t"]), node("DequantizeLinear", ["t", "s"], ["y"])
    ),
    "node that takes it": lambda: with_nodes(node("QMoE", ["x", "w_quantized", "s"], ["y"])),
    "Unpack": lambda: with_nodes(node("Unpack", ["w_quantized", "n"], ["y"], bits=4)),
    "MatMulNBitsMlp": lambda: with_nodes(node("MatMulNBitsMlp", ["x", "w_quantized"], ["y"])),
    "supported: Cast": lambda: with_nodes(CAST, node("MatMul", ["x", "c"], ["y"])),
    "further arithmetic": lambda: with_nodes(
        CAST, node("Mul", ["c", "s"], ["m"]), node("Mul", ["m", "s"], ["y"])
    ),
    "gguf:q9_9": lambda: packed(random_array("U8", 34), "gguf:q9_9", [32]),
    "of w_quantized does not fit": lambda: packed(random_array("U8", 34), "gguf:q8_0", [2, 32]),
    "g_idx": lambda: n_bits(4, 32, "packed", ["groups"]),
    "prepacked": lambda: n_bits(4, 32, "none", weight_prepacked=1),
    "3 bits": lambda: n_bits(3, 32, "none"),
    "shape or block size": lambda: n_bits(4, 32, "none", K=-1),
    "of w_Q4 does not fit": lambda: n_bits(4, 32, "none", N=4),
}


@pytest.mark.parametrize("reason", LEFT_AS_STORED)
def test_what_is_not_certain_stays_as_stored(save, reason):
    path = save(LEFT_AS_STORED[reason]())
    warning, _ = warnings_of(path).splitlines()
    assert reason in warning.split("are not the weights")[1]
    assert without_f32(path) & {"w_quantized", "w_Q4"}
    assert not without_f32(path, "-o", "stored")
    assert all(part_of == "-" and "ONNX" not in dtype for dtype, part_of in table(path).values())


def test_edges_in_a_circle(save):
    nodes = [
        node("Identity", ["a"], ["b"]),
        node("Identity", ["b"], ["a"]),
        node("DequantizeLinear", ["a", "s"], ["y"]),
    ]
    assert table(save(with_nodes(*nodes)), "--names", "hf").keys() == {"w_quantized", "s"}
