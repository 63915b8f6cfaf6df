"""ONNX models, written by onnx's helpers or field by field, and run by onnxruntime."""

import math
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSETS = {"": 21, "com.microsoft": 1}
CONTRIB = "com.microsoft"
node = helper.make_node

# By weightfs's name for each type.
TYPES = {
    "F32": 1, "U8": 2, "I8": 3, "U16": 4, "I16": 5, "I32": 6, "I64": 7, "BOOL": 9, "F16": 10,
    "F64": 11, "U32": 12, "U64": 13, "C64": 14, "C128": 15, "BF16": 16, "F8_E4M3": 17,
    "F8_E4M3FNUZ": 18, "F8_E5M2": 19, "F8_E5M2FNUZ": 20, "U4": 21, "I4": 22, "F4": 23,
    "F8_E8M0": 24, "U2": 25, "I2": 26, "F6_E2M3": 27, "F6_E3M2": 28,
}  # fmt: skip


def random_array(dtype, *shape, seed=0):
    """The values have random bits, but are never NaN or infinite."""
    kind = helper.tensor_dtype_to_np_dtype(TYPES[dtype])
    bits = 1 if dtype == "BOOL" else int(dtype[1]) if dtype[1] in "246" else 8
    bits = 8 if kind.itemsize > 1 else bits
    generator = np.random.default_rng([seed, TYPES[dtype], *shape])
    array = generator.integers(0, 2**bits, math.prod(shape) * kind.itemsize, np.uint8).view(kind)
    if dtype[0] in "FC" or dtype == "BF16":
        with np.errstate(invalid="ignore"):
            array[~np.isfinite(array)] = 1
    return array.reshape(shape)


def scales(*shape, dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(0.01, 1, shape), dtype)


def initializers(tensors):
    """Takes arrays by name, or TensorProtos, which it leaves as they are."""
    if not isinstance(tensors, dict):
        return list(tensors)
    return [numpy_helper.from_array(np.asarray(array), name) for name, array in tensors.items()]


def graph_of(nodes=(), tensors=(), inputs=(), outputs=(), name="graph"):
    """`inputs` has an array by name, and `outputs` names."""
    described = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in dict(inputs).items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_graph(nodes, name, described, results, initializers(tensors))


def model_of(nodes=(), tensors=(), inputs=(), outputs=()):
    opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
    graph = graph_of(nodes, tensors, inputs, outputs)
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def write_onnx(path, model, **external):
    """With `external`, which are onnx.save's options, all raw data goes to other files."""
    path.parent.mkdir(parents=True, exist_ok=True)
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    onnx.save(copy, path, save_as_external_data=bool(external), size_threshold=0, **external)
    return path


def in_fields(name, array):
    """A tensor in a typed field such as float_data or int32_data."""
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor(name, kind, array.shape, array, raw=False)


def external(name, shape, **entries):
    """An F32 tensor that points to external data."""
    tensor = TensorProto(name=name, dims=shape, data_type=1, data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def run_graph(model, inputs=()):
    """The first output, with each node run as it is written."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options).run(None, dict(inputs))[0]


def stored_tensors(graph):
    """Each initializer and Constant tensor, also of subgraphs, with its name."""
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for each in graph.node:
        for attribute in each.attribute:
            if each.op_type == "Constant" and attribute.HasField("t"):
                yield each.output[0], attribute.t
            for subgraph in [attribute.g, *attribute.graphs]:
                yield from stored_tensors(subgraph)


def is_noise(array):
    narrow = (ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2)
    return array.size < 32 and (array.dtype.kind in "iu" or array.dtype in narrow)


def varint(number):
    number %= 2**64
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def field(number, value):
    """Encodes a protobuf field from an integer, bytes or a numpy float."""
    if isinstance(value, bytes):
        return varint(number << 3 | 2) + varint(len(value)) + value
    if isinstance(value, np.floating):
        return varint(number << 3 | (5 if value.itemsize == 4 else 1)) + value.tobytes()
    return varint(number << 3) + varint(int(value))


def model_bytes(graph):
    return field(1, 10) + field(7, graph)


def dequantized(codes, scale, zero=None, **attributes):
    tensors = {"w_quantized": codes, "s": scale} | ({} if zero is None else {"z": zero})
    nodes = [node("DequantizeLinear", list(tensors), ["y"], **attributes)]
    return model_of(nodes, tensors, outputs=["y"])


def integer_layer(operation, module, codes, bias=None):
    """What dynamic quantization makes of one layer: from `x`, with `s` and `z`, to `y`."""
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["xq", "xs", "xz"]),
        node("Mul", ["xs", "s"], ["both"]),
        node(operation, ["xq", codes, "xz", "z"], ["sums"], f"/{module}/MatMul_quant"),
        node("Cast", ["sums"], ["floats"], to=1),
        node("Mul", ["floats", "both"], ["y"]),
    ]
    return nodes + ([node("Add", [bias, "y"], ["out"], f"/{module}/Add")] if bias else [])


def small_model():
    """Several encodings, a subgraph, keys, and a quantized Linear that lost its name."""
    constant = node("Constant", [], ["inner"], value_floats=[1.0, 2.0])
    nodes = integer_layer("MatMulInteger", "fc", "onnx::MatMul_1_quantized", "fc.bias")
    nodes.append(node("If", ["c"], ["r"], then_branch=graph_of([constant], outputs=["inner"])))
    tensors = {"onnx::MatMul_1_quantized": random_array("I8", 3, 2), "s": scales(2)}
    tensors = [
        *initializers(tensors),
        in_fields("z", random_array("I8", 2)),
        in_fields("fc.bias", random_array("F16", 2)),
    ]
    model = model_of(nodes, tensors, {"x": scales(1, 3)}, ["out"])
    helper.set_model_props(model, {"author": "a"})
    return model
