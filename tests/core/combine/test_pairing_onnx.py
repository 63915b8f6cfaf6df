"""How `weightfs diff` pairs an ONNX model. tests/real/test_verdicts.py has real exporters do it."""

import numpy as np
import onnx
import pytest

from support.figures import diff_json, diff_rows, statuses
from support.onnx_files import CONTRIB, model_of, node, write_onnx
from support.program import cat, run
from support.safetensors_files import write_weights

generator = np.random.default_rng(9)


def normal(*shape):
    return generator.standard_normal(shape, np.float32)


@pytest.fixture
def source(tmp_path):
    return lambda arrays: write_weights(tmp_path / "source.safetensors", arrays)


@pytest.fixture
def export(tmp_path):
    def export(nodes, tensors, name="m.onnx"):
        return write_onnx(tmp_path / name, model_of(nodes, tensors))

    return export


def test_constants_do_not_count_against_another_format_but_parameters_do(source, export):
    weight = normal(3, 4)
    nodes = [node("MatMul", ["x", "onnx::MatMul_1"], ["y"], "/fc/MatMul")]
    tensors = {"onnx::MatMul_1": weight.T, "/act/Constant_output_0": np.float32(0.5)}
    original, plain = source({"fc.weight": weight}), export(nodes, tensors, "plain.onnx")
    assert b"1 of these does not count" in run("diff", original, plain).stdout
    run("diff", original, export(nodes, tensors | {"fc.bias": normal(3)}), status=1)
    more = [*nodes, node("MatMul", ["y", "val_2"], ["z"])]
    run("diff", original, export(more, tensors | {"val_2": normal(3, 3)}), status=1)
    run("diff", plain, export(nodes, {"onnx::MatMul_1": weight.T}), status=1)


def test_another_graph_with_the_same_weights_differs(export):
    a, b = (
        export([node(kind, ["w"], ["y"])], {"w": np.ones(2, "f4")}, kind)
        for kind in ("Relu", "Tanh")
    )
    assert diff_json(a, b)[0]["keys"] == [{"name": "onnx.nodes", "a": ["Relu w"], "b": ["Tanh w"]}]


def in_four_bits(path):
    """Replaces each MatMul by a MatMulNBits with blocks of 32, as onnxruntime's quantizer does."""
    graph = onnx.load(path).graph
    tensors = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    nodes = []
    for product in graph.node:
        name = product.input[1]
        inputs, outputs = tensors[name].shape
        blocks = tensors.pop(name).T.reshape(outputs, -1, 32)
        scales = np.abs(blocks).max(axis=2, keepdims=True) / 7
        codes = (np.rint(blocks / scales) + 8).astype(np.uint8)
        tensors |= {
            f"{name}_Q4": codes[..., ::2] | codes[..., 1::2] << 4,
            f"{name}_scales": scales[..., 0],
        }
        sizes = {"K": inputs, "N": outputs, "bits": 4, "block_size": 32}
        operands = ["x", f"{name}_Q4", f"{name}_scales"]
        nodes.append(
            node("MatMulNBits", operands, product.output, product.name, domain=CONTRIB, **sizes)
        )
    return write_onnx(path.with_name("q4.onnx"), model_of(nodes, tensors))


@pytest.mark.parametrize("names", [[], ["--names", "stored"]])
@pytest.mark.parametrize("shape", [(32, 32), (64, 32)])
def test_quantized_weights_get_the_axes_of_the_floats(source, export, names, shape):
    weights = {"projection": normal(*shape)}
    floats = export([node("MatMul", ["x", "projection"], ["y"], "m")], weights)
    quantized = in_four_bits(floats)
    for a, b in (floats, quantized), (quantized, floats), (source(weights), quantized):
        assert 0.05 < float(diff_rows(a, b, *names)["projection"]["rel_l2"]) < 0.12


def test_the_names_of_onnxruntime_genai(source, export):
    layer = "model.layers.0."
    parts = {name: normal(rows, 32) for name, rows in (("q", 32), ("k", 16), ("v", 16))}
    biases = {name: normal(len(part)) for name, part in parts.items()}
    others = {layer + "self_attn.o_proj.weight": normal(32, 32), "model.norm.weight": normal(32)}
    original = source(
        {f"{layer}self_attn.{name}_proj.weight": part for name, part in parts.items()}
        | {f"{layer}self_attn.{name}_proj.bias": bias for name, bias in biases.items()}
        | others
    )
    matrices = {
        layer + "attn.qkv_proj.MatMul.weight": np.concatenate(list(parts.values())).T,
        layer + "attn.o_proj.MatMul.weight": others[layer + "self_attn.o_proj.weight"].T,
    }
    vectors = {
        layer + "attn.qkv_proj.Add.bias": np.concatenate(list(biases.values())),
        "model.layers.1.final_norm_layernorm.weight": others["model.norm.weight"],
        "cos_cache": normal(8, 4),
    }
    nodes = [
        node("MatMul", ["x", name], [name + "y"], f"/{i}/MatMul") for i, name in enumerate(matrices)
    ]
    floats = export(nodes, matrices | vectors)
    rows = diff_rows(original, floats, status=0)
    assert list(statuses(rows).values()) == ["only_b"] + ["same"] * 8
    assert (
        rows[layer + "self_attn.k_proj.weight"]["stored_b"] == layer + "attn.qkv_proj.MatMul.weight"
    )
    run("diff", "--tolerance", 0.12, original, in_four_bits(floats))
    run("diff", "--tolerance", 0.01, original, in_four_bits(floats), status=1)


@pytest.mark.parametrize("tells_modules", [True, False])
def test_a_fused_attention_is_q_k_and_v(source, export, tells_modules):
    arrays, nodes, tensors = {}, [], {}
    for place, layer in enumerate([10, 2] if tells_modules else [2, 10]):
        module = f"layer.{layer}.attention"
        for end, shape in ("weight", (8, 8)), ("bias", (8,)):
            parts = {
                f"{module}.self.{name}.{end}": normal(*shape) for name in ("query", "key", "value")
            }
            arrays |= parts
            tensors[f"Attention_{place}_qkv_{end}"] = np.concatenate(list(parts.values())).T
        arrays[f"{module}.output.weight"] = normal(8, 8)
        tensors[f"val_{place}"] = arrays[f"{module}.output.weight"].T
        inputs = ["x", f"Attention_{place}_qkv_weight", f"Attention_{place}_qkv_bias"]
        name = f"/layer.{layer}/attention/output/MatMul" if tells_modules else ""
        nodes.append(node("Attention", inputs, [f"a{place}"], domain=CONTRIB, num_heads=2))
        nodes.append(node("MatMul", [f"a{place}", f"val_{place}"], [f"y{place}"], name))
    fused = export(nodes, tensors)
    for pair in (source(arrays), fused), (fused, source(arrays)):
        assert len(diff_rows(*pair, status=0)) == len(arrays)
    key = "layer.2.attention.self.key.weight"
    rows = diff_rows(source(arrays | {key: arrays[key].T.copy()}), fused)
    assert [name for name, row in rows.items() if row["status"] == "changed"] == [key]


@pytest.mark.parametrize(
    ("conv", "norm", "has_bias", "epsilon"),
    [
        ("0", "1", True, 1e-5),
        ("a.conv2", "a.bn2", False, 1e-3),
        ("a.conv1", "a.norm2", False, 1e-5),
    ],
)
def test_a_folded_batch_norm(source, export, conv, norm, has_bias, epsilon):
    weight, bias = normal(300, 3, 2, 2), normal(300) * has_bias
    gamma, beta, mean, variance = normal(300), normal(300), normal(300), normal(300) ** 2
    arrays = {f"{conv}.weight": weight} | ({f"{conv}.bias": bias} if has_bias else {})
    arrays |= {f"{norm}.weight": gamma, f"{norm}.bias": beta, f"{norm}.running_mean": mean}
    arrays |= {f"{norm}.running_var": variance, f"{norm}.num_batches_tracked": np.int64([5])}
    scale = gamma / np.sqrt(variance.astype("f8") + epsilon)
    folded = {
        "onnx::Conv_1": weight * scale.reshape(-1, 1, 1, 1),
        "onnx::Conv_2": (bias - mean) * scale + beta,
    }
    name = f"/{conv.replace('.', '/')}/Conv"
    model = export(
        [node("Conv", ["x", *folded], ["y"], name)], {k: a.astype("f4") for k, a in folded.items()}
    )
    assert b"folded" in run("diff", "--tolerance", 1e-6, source(arrays), model).stdout
    if epsilon == 1e-5:
        left = cat(source(arrays), f"tensors/{conv}.weight/f32", "--minus", model)
        assert np.abs(np.frombuffer(left, "f4")).max() < 1e-3
    for changed in "running_mean", "running_var", "weight", "bias":
        key = f"{norm}.{changed}"
        run("diff", "--tolerance", 1e-6, model, source(arrays | {key: arrays[key] * 2}), status=1)
