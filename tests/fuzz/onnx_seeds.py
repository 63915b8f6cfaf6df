"""The seeds of the target `onnx`, and the files of one seed of `folder`."""

from support.onnx_files import (
    CONTRIB,
    TYPES,
    dequantized,
    external,
    in_fields,
    initializers,
    model_of,
    node,
    random_array,
    scales,
    small_model,
)


def contrib(operation, inputs, tensors, **attributes):
    return model_of([node(operation, inputs, ["y"], "/a/b", domain=CONTRIB, **attributes)], tensors)


def models():
    yield "small", small_model()
    yield "raw", model_of([], {dtype: random_array(dtype, 33) for dtype in TYPES})
    yield "fields", model_of([], [in_fields(dtype, random_array(dtype, 33)) for dtype in TYPES])
    codes, zeros = random_array("I4", 2, 5, 3), random_array("I4", 2, 2, 3)
    yield "blocks", dequantized(codes, scales(2, 2, 3), zeros, axis=1, block_size=4)
    yield "axis", dequantized(random_array("F8_E4M3", 2, 3), scales(3))

    packed = {"w_Q4": random_array("U8", 2, 2, 8), "s": scales(4), "z": random_array("U8", 2)}
    matrix = {"N": 2, "K": 30, "block_size": 16}
    yield "n-bits", contrib("MatMulNBits", ["x", *packed], packed, bits=4, **matrix)
    yield "bnb", contrib("MatMulBnb4", ["x", *packed], packed, quant_type=1, **matrix | {"K": 32})
    rows = packed | {"w_Q4": random_array("U8", 2, 16)}
    yield "gather", contrib("GatherBlockQuantized", ["w_Q4", "x", "s", "z"], rows, block_size=16)
    layer = {"w": random_array("I8", 2, 3), "s": scales(3), "t": scales(), "z": random_array("I8")}
    layer["b"] = random_array("I32", 3)
    yield "gemm", contrib("QGemm", ["x", "t", "z", "w", "s", "z", "b"], layer)
    yield "concat", contrib("QLinearConcat", ["t", "z", "w", "t", "z"], layer)
    stack = {"w": random_array("I8", 2, 3, 4), "s": scales(2, 4)}
    yield "lstm", contrib("DynamicQuantizeLSTM", ["x", "w", *[""] * 6, "s"], stack)

    blocks = node("DequantizePacked", ["w"], ["y"], format="gguf:q4_0", shape=[1, 32])
    yield "packed", model_of([blocks], {"w": random_array("U8", 18)})
    nodes = [node("Cast", ["w"], ["c"], to=1), node("Sub", ["c", "z"], ["d"])]
    nodes += [node("Mul", ["d", "s"], ["m"]), node("Add", ["m", "z"], ["y"])]
    cast = {"w": random_array("I8", 2, 4, 4), "s": scales(4, 1), "z": scales()}
    yield "cast", model_of(nodes, cast)

    scoped = node("MatMul", ["x", "val_0"], ["y"])
    scoped.metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['', 'a.0', 'linear']")
    nodes = [
        scoped,
        node("Identity", ["a.bias"], ["b.bias"]),
        node("Conv", ["x", "onnx::Conv_1", "onnx::Conv_2"], ["c"], "/c.0/c.0.1/Conv"),
    ]
    tensors = {"val_0": scales(2, 3), "onnx::Conv_1": scales(1, 1, 2), "onnx::Conv_2": scales(1)}
    yield "names", model_of(nodes, tensors | {"a.bias": scales(2)})


def onnx_seeds():
    return ((name, model.SerializeToString()) for name, model in models())


def files_with_external_data():
    outside = external("s", [3], location="sub/data", offset=1, length=12)
    tensors = [outside, *initializers({"w": random_array("I8", 2, 3)})]
    model = model_of([node("DequantizeLinear", ["w", "s"], ["y"])], tensors)
    return {"model.onnx": model.SerializeToString(), "sub/data": b"x" + scales(3).tobytes()}
