"""--names hf on ONNX. tests/real/test_onnx.py does the same with PyTorch's own exports."""

import numpy as np
import pytest
from onnxruntime import quantization

from support.onnx_files import (
    CONTRIB,
    integer_layer,
    model_of,
    node,
    random_array,
    scales,
    small_model,
    write_onnx,
)
from support.program import cat, run
from support.safetensors_files import write_json, write_weights

WEIGHT = scales(3, 4)
NAMELESS = "onnx::MatMul_7"


def shapes(path):
    rows = cat(path, "tensors.tsv", "--names", "hf").decode().splitlines()[1:]
    return {row.split("\t")[0]: row.split("\t")[2] for row in rows if row.endswith("\t-")}


def product(name, weight=NAMELESS, scopes=None, output="y"):
    result = node("MatMul", ["x", weight], [output], name)
    if scopes:
        result.metadata_props.add(key="namespace", value="other")
        result.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=str(scopes))
    return result


@pytest.fixture
def save(tmp_path):
    return lambda nodes, tensors: write_onnx(tmp_path / "m.onnx", model_of(nodes, tensors))


@pytest.mark.parametrize(
    ("consumer", "name"),
    [
        (product("/encoder/layer.0/self/query/MatMul"), "encoder.layer.0.self.query.weight"),
        (product("/cnn.0/cnn.0.1/cnn.0.1.2/MatMul"), "cnn.0.1.2.weight"),
        (product("/fc/fc1/fc1/MatMul"), "fc.fc1.fc1.weight"),
        (product("node_MatMul_1", scopes=["", "a.0", "a.0.fc", "linear"]), "a.0.fc.weight"),
    ],
)
def test_the_node_tells_the_module(save, tmp_path, consumer, name):
    path = save([consumer], {NAMELESS: WEIGHT.astype(np.float16)})
    assert shapes(path) == {name: "4 3"}
    assert cat(path, f"tensors/{name}/raw", "--names", "hf") == WEIGHT.T.astype("f2").tobytes()
    original = write_weights(tmp_path / "m.safetensors", {name: WEIGHT.T.astype("f2", order="C")})
    run("diff", "--tsv", original, path)
    run("diff", "--tsv", "--names", "stored", original, path, status=1)


@pytest.mark.parametrize(
    "consumer",
    [product(""), product("/MatMul"), product("MatMul_93"), product("dense/MatMul;dense/Relu"),
     product("n", scopes=["", "matmul"]), product("/" + "a" * 2000 + "/MatMul")],
)  # fmt: skip
def test_a_name_that_cannot_be_recovered_stays(save, consumer):
    path = save([consumer], {NAMELESS: WEIGHT})
    assert shapes(path) == {NAMELESS: "3 4"}
    assert NAMELESS.encode() in cat(path, "warnings.txt", "--names", "hf")


def test_a_name_is_given_only_once(save):
    nodes = [product("/a/MatMul", "val_1"), product("/a/MatMul_1", "val_2"), product("/b/MatMul")]
    tensors = dict.fromkeys(["val_1", "val_2", NAMELESS, "b.weight"], WEIGHT)
    assert shapes(save(nodes, tensors)) == dict.fromkeys(tensors, "3 4")


def test_a_parameter_that_kept_its_name_keeps_its_shape(save):
    nodes = [product("/visual/MatMul", "visual.proj")]
    assert shapes(save(nodes, {"visual.proj": WEIGHT})) == {"visual.proj": "3 4"}


def test_the_first_call_of_a_module_names_it(save):
    nodes = [product("/query/MatMul"), product("/query_1/MatMul", output="z")]
    assert shapes(save(nodes, {NAMELESS: WEIGHT})) == {"query.weight": "4 3"}


@pytest.mark.parametrize(("adder", "name"), [("/fc/Add", "outer.fc.weight"), ("/Add", "fc.weight")])
def test_a_bias_of_the_same_module_completes_the_path(save, adder, name):
    nodes = [product("/fc/MatMul"), node("Add", ["outer.fc.bias", "y"], ["z"], adder)]
    found = shapes(save(nodes, {NAMELESS: WEIGHT, "outer.fc.bias": scales(4)}))
    assert found == {name: "4 3", "outer.fc.bias": "4"}


def test_folded_convolutions_and_gemm(save):
    nodes = [
        node("Conv", ["x", "onnx::Conv_1", "onnx::Conv_2"], ["a"], "/conv/Conv"),
        node("Gemm", ["a", "val_3"], ["b"], "/plain/Gemm"),
        node("Gemm", ["a", "val_4"], ["c"], "/turned/Gemm", transB=1),
    ]
    tensors = {"onnx::Conv_1": scales(2, 3, 1), "onnx::Conv_2": scales(2)}
    assert shapes(save(nodes, tensors | {"val_3": WEIGHT, "val_4": WEIGHT})) == {
        "conv.weight": "2 3 1", "conv.bias": "2", "plain.weight": "4 3", "turned.weight": "3 4",
    }  # fmt: skip


def test_equal_parameters_that_were_stored_once(save):
    path = save([node("Identity", ["a.weight"], ["b.weight"])], {"a.weight": scales(3)})
    assert cat(path, "tensors/b.weight/f32", "--names", "hf") == scales(3).tobytes()


def test_a_quantized_weight_is_turned_with_its_true_values(tmp_path):
    path = write_onnx(tmp_path / "m.onnx", small_model())
    stored = np.frombuffer(cat(path, "tensors/onnx::MatMul_1/f32"), "<f4").reshape(3, 2)
    assert cat(path, "tensors/fc.weight/raw", "--names", "hf") == stored.T.tobytes()
    assert shapes(path) == {"fc.weight": "2 3", "fc.bias": "2", "inner": "2"}


def test_codes_that_stay_as_stored_keep_their_name(save):
    nodes = [node("MatMulInteger", ["x", NAMELESS], ["y"], "/fc/MatMul_quant")]
    assert shapes(save(nodes, {NAMELESS: random_array("I8", 3, 4)})) == {NAMELESS: "3 4"}


def test_n_bits_are_stored_as_a_linear_is(save):
    tensors = {"val_0_Q4": random_array("U8", 3, 1, 8), "s": scales(3)}
    attributes = {"domain": CONTRIB, "K": 16, "N": 3, "block_size": 16}
    nodes = [node("MatMulNBits", ["x", *tensors], ["y"], "/fc/MatMul_Q4", **attributes)]
    assert shapes(save(nodes, tensors)) == {"fc.weight": "3 16"}


@pytest.mark.parametrize(("reshaper", "shape"), [("/fc/Reshape", "3 4"), ("/Reshape", "4 3")])
def test_a_quantized_gemm_is_turned_back_unless_it_was_a_conv1d(save, reshaper, shape):
    nodes = integer_layer("MatMulInteger", "fc", "fc.weight_quantized")
    nodes[2].name = "/fc/Gemm_MatMul_quant"
    nodes.insert(0, node("Reshape", ["input", "shape"], ["x"], reshaper))
    tensors = {"fc.weight_quantized": random_array("I8", 3, 4), "s": scales(), "z": np.int8(0)}
    assert shapes(save(nodes, tensors)) == {"fc.weight": shape}


def test_a_pipeline(tmp_path):
    write_json(tmp_path / "model_index.json", {p: ["diffusers", "Onnx"] for p in ("unet", "vae")})
    for part in ("unet", "vae"):
        nodes = [node("MatMul", ["x", "onnx::MatMul_1"], ["y"], "/fc/MatMul")]
        model = model_of(nodes, {"onnx::MatMul_1": scales(2, 3)})
        write_onnx(tmp_path / part / "model.onnx", model, location="weights.pb")
    assert run("ls", tmp_path, "tensors").stdout == b"unet.onnx::MatMul_1\nvae.onnx::MatMul_1\n"
    assert shapes(tmp_path) == {"unet.fc.weight": "3 2", "vae.fc.weight": "3 2"}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.batches = iter([inputs])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_onnxruntime_s_quantizer_stays_close_to_the_original(tmp_path, form, per_channel):
    sizes = {
        "conv.weight": (6, 2, 1, 1), "conv.bias": (6,), "fc.weight": (5, 6), "fc.bias": (5,),
        "head.weight": (4, 5),
    }  # fmt: skip
    original = {name: scales(*shape) - 0.5 for name, shape in sizes.items()}
    tensors = dict(original)
    tensors["onnx::MatMul_9"] = tensors.pop("head.weight").T
    nodes = [
        node("Conv", ["x", "conv.weight", "conv.bias"], ["a"], "/conv/Conv"),
        node("Flatten", ["a"], ["b"], "/Flatten"),
        node("Gemm", ["b", "fc.weight", "fc.bias"], ["c"], "/fc/Gemm", transB=1),
        node("MatMul", ["c", "onnx::MatMul_9"], ["y"], "/head/MatMul"),
    ]
    inputs = {"x": scales(8, 2, 1, 1)}
    source = write_onnx(tmp_path / "float.onnx", model_of(nodes, tensors, inputs, ["y"]))
    path = tmp_path / "int8.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, per_channel=per_channel)
    else:
        quantization.quantize_static(
            source,
            path,
            Calibration(inputs),
            quantization.QuantFormat[form],
            per_channel=per_channel,
        )
    assert cat(path, "tensors.tsv").count(b"\tONNX_") >= 3
    assert shapes(path).items() >= {n: " ".join(map(str, s)) for n, s in sizes.items()}.items()
    for name, array in original.items():
        found = np.frombuffer(cat(path, f"tensors/{name}/f32", "--names", "hf"), "<f4")
        np.testing.assert_allclose(found, array.ravel(), atol=0.5 / 127)
