"""Meta's consolidated.NN.pth and the parts of a legacy ggml model.

The axes are those of models/checkpoint.py in Meta's llama-models, and of llama.cpp's first loader.
"""

import random

import gguf
import numpy as np
import pytest
from safetensors.numpy import load

from support.gguf_files import Tensor
from support.legacy_files import llama_bytes
from support.program import cat, keys_of, refusal, run, tensor_names, warnings_of
from support.remote import noise
from support.safetensors_files import write_json
from support.torch_files import floats, tensor_of, write_zip

WO = "layers.0.attention.wo.weight"
EMBEDDINGS = "tok_embeddings.weight"


def llama(width, hidden, tokens, key_width=None, query_width=None):
    shapes = {
        EMBEDDINGS: (tokens, width),
        "norm.weight": (width,),
        "output.weight": (tokens, width),
    }
    layer = {
        "attention.wq": (query_width or width, width),
        "attention.wk": (key_width or width, width),
        "attention.wv": (key_width or width, width),
        "attention.wo": (width, query_width or width),
        "feed_forward.w1": (hidden, width),
        "feed_forward.w2": (width, hidden),
        "feed_forward.w3": (hidden, width),
        "attention_norm": (width,),
    }
    shapes |= {f"layers.{i}.{name}.weight": layer[name] for i in range(2) for name in layer}
    return {name: noise(*shape, seed=i) for i, (name, shape) in enumerate(shapes.items())}


def cut(weights, count, embeddings_axis=1):
    def slices(name, values):
        if values.ndim == 1:
            return [values] * count
        axis = embeddings_axis if name == EMBEDDINGS else int(".wo." in name or ".w2." in name)
        return np.split(values, count, axis)

    pieces = {name: slices(name, values) for name, values in weights.items()}
    return [{name: pieces[name][i].copy() for name in weights} for i in range(count)]


def write_metas(folder, parts):
    contents = ({name: tensor_of(values) for name, values in part.items()} for part in parts)
    return [write_zip(folder / f"consolidated.{i:02}.pth", each) for i, each in enumerate(contents)]


def write_ggmls(folder, parts, width, tensor=Tensor.of, container="ggmf1"):
    paths = [folder / ("model.bin" + (f".{i}" if i else "")) for i in range(len(parts))]
    for path, part in zip(paths, parts, strict=True):
        tensors = [tensor(*item) for item in part.items()]
        path.write_bytes(llama_bytes(container, tensors, n_embd=width))
    return paths


def assert_shows(model, weights):
    shown = load(cat(model, "views/model.f32.safetensors"))
    assert shown.keys() == weights.keys()
    for name, values in weights.items():
        assert (shown[name].shape, shown[name].tobytes()) == (values.shape, values.tobytes()), name


@pytest.mark.parametrize("seed", range(12))
def test_random_sizes(tmp_path, seed):
    chance = random.Random(seed)
    count = chance.choice([2, 4, 8])
    width, hidden, tokens = (count * chance.randint(2, 9) * factor for factor in (4, 1, 1))
    weights = llama(width, hidden, tokens)
    if seed % 3 == 0:
        paths = write_ggmls(tmp_path, cut(weights, count), width)
    else:
        paths = write_metas(tmp_path, cut(weights, count, embeddings_axis=seed % 3 - 1))
    assert_shows(tmp_path, weights)
    assert_shows(chance.choice(paths), weights)
    assert warnings_of(tmp_path) == ""


def test_quantized_parts_keep_their_blocks(tmp_path):
    kind = gguf.GGMLQuantizationType.Q8_0

    def quantized(name, values):
        if values.ndim == 1:
            return Tensor.of(name, values)
        return Tensor(name, values.shape, kind, gguf.quantize(values, kind).tobytes())

    weights = llama(64, 128, 6)
    write_ggmls(tmp_path, cut(weights, 2), 64, quantized, "ggjt3")
    for name in (WO, EMBEDDINGS, "output.weight"):
        whole = gguf.quantize(weights[name], kind)
        assert cat(tmp_path, f"tensors/{name}/raw") == whole.tobytes()
        assert cat(tmp_path, f"tensors/{name}/f32") == gguf.dequantize(whole, kind).tobytes()


def test_heads_of_their_own_width(tmp_path):
    weights = llama(16, 8, 4, query_width=8)
    (path,) = write_metas(tmp_path, [weights])
    write_json(tmp_path / "params.json", {"dim": 16, "n_heads": 4, "head_dim": 2})
    assert_shows(path, weights)
    paths = write_metas(tmp_path, cut(weights, 2))
    assert_shows(paths[1], weights)
    assert keys_of(paths[1])["params.dim"] == 16


def test_more_parts_than_key_heads(tmp_path):
    weights = llama(16, 8, 4, key_width=8)
    parts = cut(weights, 4)
    for name in weights:
        for i, part in enumerate(parts if ".wk." in name or ".wv." in name else []):
            part[name] = np.split(weights[name], 2)[i // 2]
    write_metas(tmp_path, parts)
    write_json(tmp_path / "params.json", {"n_heads": 4, "n_kv_heads": 2})
    assert_shows(tmp_path, weights)


@pytest.mark.parametrize("write", [write_metas, lambda *both: write_ggmls(*both, 16)])
@pytest.mark.parametrize("lost", [[0], [2], [3], [2, 3], [1, 2, 3]])
def test_missing_parts(tmp_path, write, lost):
    paths = write(tmp_path, cut(llama(16, 8, 4), 4))
    for index in lost:
        paths[index].unlink()
    assert f"missing: {', '.join(paths[index].name for index in lost)};" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({WO: floats(16, 4)}, f"01.pth: its tensor {WO} has no match"),
        ({WO: floats(16, 8).astype("f2")}, f"01.pth: its tensor {WO} has no match"),
        ({"more": floats(2)}, "01.pth: it has 20 tensors and the first part has 19"),
    ],
)
def test_a_part_of_another_model(tmp_path, change, cause):
    first, second = cut(llama(16, 8, 4), 2)
    write_metas(tmp_path, [first, second | change])
    assert cause in refusal(tmp_path)


def test_a_part_of_a_model_with_the_same_shapes(tmp_path):
    first, second = cut(llama(16, 8, 4), 2)
    write_metas(tmp_path, [first, second | {"norm.weight": floats(16)}])
    assert "01.pth: its norm.weight differs" in warnings_of(tmp_path)


def test_a_part_too_many(tmp_path):
    parts = cut(llama(16, 8, 4), 2)
    write_metas(tmp_path, [*parts, parts[0]])
    assert "has 2 parts, so consolidated.02.pth does not belong" in refusal(tmp_path)


@pytest.mark.parametrize("other", [{"experts.w_in": floats(2, 2)}, {"output.bias": floats(2)}])
def test_a_tensor_of_unknown_axis(tmp_path, other):
    write_metas(tmp_path, [part | other for part in cut(llama(16, 8, 4), 2)])
    assert f"tensor {next(iter(other))} is none of a plain Llama's" in refusal(tmp_path)


@pytest.mark.parametrize("write", [write_metas, lambda *both: write_ggmls(*both, 16)])
def test_single(tmp_path, write):
    parts = cut(llama(16, 8, 4), 2)
    path = write(tmp_path, parts)[1]
    assert cat(path, f"tensors/{WO}/raw", "-o", "single") == parts[1][WO].tobytes()
    assert "one of 2 parts" in warnings_of(path, "-o", "single")


def test_other_models_of_that_name_stay_as_they_are(tmp_path):
    write_metas(tmp_path, [{"w": floats(2, 2)}])
    assert tensor_names(tmp_path) == ["w"]


def test_from_a_server(web, tmp_path):
    weights = llama(16, 8, 4)
    write_metas(tmp_path, cut(weights, 2))
    write_ggmls(tmp_path, cut(weights, 4), 16)
    for name in ("", "consolidated.01.pth", "model.bin.3"):
        assert_shows(f"{web.url}/{name}", weights)
    assert b"slices" in run("diff", *[f"{web.url}/model.bin?key"] * 2, status=2).stderr
