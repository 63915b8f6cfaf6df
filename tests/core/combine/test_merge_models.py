"""Which models --merge takes, what the merged model is like, and why the others are refused."""

import json

import numpy as np
import pytest
from safetensors.numpy import load, load_file

from support import quantized
from support.adapters import random_factors, values_of, write_peft
from support.gguf_files import Tensor, write_gguf
from support.hf_files import tiny_llama
from support.merges import flags, linear, ties
from support.onnx_files import model_of, node, write_onnx
from support.pairs import PAIRS, take_apart, write_pair
from support.program import ROOT, cat, keys_of, refusal, run, tensor_names, warnings_of
from support.remote import noise
from support.safetensors_files import write_json, write_weights
from support.torch_files import Call, tensor_of, write_zip
from support.tree import assert_same_bits

EMBEDDINGS, HEAD = "model.embed_tokens.weight", "lm_head.weight"


@pytest.fixture
def write(tmp_path):
    """write(name, weights, config=..., tokenizer=...) makes a folder."""

    def write(name, weights, **files):
        for stem, content in files.items():
            write_json(tmp_path / name / f"{stem}.json", content)
        return write_weights(tmp_path / name / "model.safetensors", weights).parent

    return write


def tuned(weights, seed=1):
    return {name: w + noise(*w.shape, seed=seed) / 16 for name, w in weights.items()}


def mean(first, second):
    return {name: linear(values, [second[name]], [0.5]) for name, values in first.items()}


def ties_of(base, others):
    weights = [1] * len(others)
    return {
        name: ties(w, [each[name] for each in others], weights, 0.5) for name, w in base.items()
    }


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert_same_bits(actual[name], values)


@pytest.mark.parametrize("name", [name for name in PAIRS if name != "bert"])  # it lost its pooler
def test_a_gguf_takes_its_originals_values_where_the_converter_puts_them(name, tmp_path):
    converted, original = write_pair(name, tmp_path)
    keys, tensors = take_apart(converted)
    expected = values_of(converted)
    other = [t if "rope_" in n else Tensor.of(n, 2 * expected[n]) for n, t in tensors.items()]
    model = write_gguf(tmp_path / "other.gguf", keys, other)
    run("cp", *flags([original], weights=[1]), model, "views/model.gguf", tmp_path / "out")
    actual = values_of(tmp_path / "out")
    assert actual.keys() == expected.keys()
    for tensor, values in actual.items():
        np.testing.assert_allclose(values, expected[tensor], rtol=1e-6, atol=2e-7, strict=True)


@pytest.mark.parametrize("name", ["llama", "mixtral"])
def test_ties_is_the_same_whichever_model_is_a_gguf(name, tmp_path, write):
    converted, original = write_pair(name, tmp_path)
    base = load_file(original / "model.safetensors")
    changed = tuned(base)
    config = json.loads((original / "config.json").read_text())
    other = write("tuned", changed, config=config)
    for model, same in (converted, converted), (converted, original), (original, converted):
        merge = flags([same, other], "ties", density=0.3)
        actual = load(cat(model, "views/hf.f32/model.safetensors", *merge))
        assert_same(actual, {n: ties(w, [changed[n]], [1], 0.3) for n, w in base.items()})


def test_the_mixes_of_a_gguf_follow(tmp_path):
    converted, _ = write_pair("llama", tmp_path)
    keys, tensors = take_apart(converted)
    base = values_of(converted)
    other, soup = (
        write_gguf(tmp_path / name, keys, [Tensor.of(n, values[n]) for n in tensors])
        for name, values in (("other", tuned(base)), ("soup", mean(base, tuned(base))))
    )
    for view in ("views/model.gguf", "views/gguf/Q8_0.gguf"):
        assert cat(converted, view, "--merge", other) == cat(soup, view)


def test_quantized_weights_lose_their_pieces(tmp_path):
    modules = [quantized.load("gptq-4"), quantized.load("gptq-4", "b")]
    model, other = (module.write(tmp_path / str(i)) for i, module in enumerate(modules))
    assert tensor_names(model, "--merge", other) == ["a.weight"]
    expected = linear(modules[0].values, [modules[1].values], [0.5])
    assert_same_bits(values_of(model, "--merge", other)["a.weight"], expected)
    assert "no partner" in refusal(model, "-o", "stored", "--merge", other)


@pytest.mark.parametrize("shape", [(3, 1, 1), (1, 4, 1), (1, 1, 5), ()])
def test_the_pieces_of_weight_norm_give_the_merged_weight(write, shape):
    axes = tuple(axis for axis in range(3) if not shape or shape[axis] == 1)

    def weight(pieces):
        v = pieces["c.weight_v"]
        return pieces["c.weight_g"] * v / np.sqrt((v * v).sum(axes, keepdims=True))

    first = {"c.weight_g": np.asarray(noise(*shape)), "c.weight_v": noise(3, 4, 5)}
    model = write("m", first, config={"model_type": "x"})
    second = noise(3, 4, 5, seed=1)
    other = write("b", {"c.weight": second})
    merged = load(cat(model, "views/hf.f32/model.safetensors", "--merge", other))
    assert merged.keys() == first.keys()
    np.testing.assert_allclose(weight(merged), (weight(first) + second) / 2, atol=1e-6)

    zeros = flags([write("zeros", {"c.weight": 0 * second})], weights=[1])
    assert b"length of 0" in run("cat", *zeros, model, "tensors/c.weight_g/f32", status=1).stderr


def test_fused_weights_either_way(write):
    rows = {"q": 4, "k": 2, "v": 2}
    parts = {f"h.{n}_proj.weight": noise(rows[n], 3, seed=ord(n)) for n in rows}
    whole = noise(8, 3)
    split, fused = write("split", parts), write("fused", {"h.qkv_proj.weight": whole})
    expected = linear(whole, [np.concatenate([*parts.values()])], [0.5])
    assert_same(values_of(fused, "--merge", split), {"h.qkv_proj.weight": expected})
    expected = dict(zip(parts, np.split(expected, [4, 6]), strict=True))
    assert_same(values_of(split, "--merge", fused), expected)


@pytest.mark.parametrize("name", ["onnx::MatMul_1", "fc.weight"])
@pytest.mark.parametrize("outputs", [1, 3])
def test_onnx_either_way(tmp_path, write, name, outputs):
    ours, theirs = noise(outputs, 4), noise(outputs, 4, seed=1)
    tensors = {name: ours.T, "/act/Constant_output_0": np.float32(0.5)}
    graph = model_of([node("MatMul", ["x", name], ["y"], "/fc/MatMul")], tensors)
    onnx, plain = write_onnx(tmp_path / "m.onnx", graph), write("plain", {"fc.weight": theirs})
    expected = linear(ours, [theirs], [0.5])
    assert_same(values_of(plain, "--merge", onnx), {"fc.weight": expected})
    assert_same_bits(values_of(onnx, "--merge", plain)[name], expected.T)


def test_integers_buffers_keys_and_side_files_are_the_models(write):
    own = {"steps": np.int64([7]), "mask": np.array([True]), "h.rotary_emb.inv_freq": noise(2)}
    model = write("m", own | {"w": np.float32([1])}, config={"model_type": "a"})
    theirs = {"steps": np.int64([9, 9]), "ids": np.int32([1]), "h.attn.bias": noise(1, 1, 2, 2)}
    other = write("b", theirs | {"w": np.float32([2])}, config={"model_type": "b"}, more={})
    merged = load(cat(model, "views/hf.f32/model.safetensors", "--merge", other))
    np.testing.assert_equal(merged, own | {"w": [1.5]})
    assert merged["steps"].dtype == np.int64
    assert keys_of(model, "--merge", other) == keys_of(model)
    assert b"more.json" not in run("ls", "--merge", other, model, "views/hf.f32").stdout


def test_adapters_apply_first_and_to_the_model_alone(tmp_path, write):
    model, other = (write(name, {"fc.weight": noise(4, 3, seed=ord(name))}) for name in "mb")
    adapter = write_peft(tmp_path / "adapter", random_factors({"fc": (4, 3)}, 2))
    expected = mean(values_of(model, "--lora", adapter), values_of(other))
    assert_same(values_of(model, "--merge", other, "--lora", adapter), expected)
    assert "it is an adapter, which --lora merges" in refusal(model, "--merge", adapter)


def test_training_checkpoints(tmp_path):
    _, base = write_pair("llama", tmp_path)
    weights = load_file(base / "model.safetensors")

    def step(number, **more):
        state = {name: tensor_of(values) for name, values in tuned(weights, number).items()}
        optimizer = {"state": {0: {"exp_avg": tensor_of(noise(number))}}, **more}
        return write_zip(tmp_path / f"step-{number}", {"model": state, "optimizer": optimizer})

    unknown = Call("my.Sharded", (tensor_of(noise(2)),))
    last, earlier = step(10), step(9, skipped=unknown)
    arguments = ["--under", "model.", "--config", base, *flags([earlier, base])]
    first, second = tuned(weights, 10), tuned(weights, 9)
    expected = {n: linear(first[n], [second[n], w], [1 / 3] * 2) for n, w in weights.items()}
    assert_same(load(cat(last, "views/hf.f32/model.safetensors", *arguments)), expected)
    merged = load(cat(base, "views/hf.f32/model.safetensors", "--merge", earlier))
    assert_same(merged, mean(weights, second))


def test_steps_of_torch_distributed_as_a_gguf(samples, tmp_path):
    base = samples / "pairs/llama/hf"
    last, earlier = (ROOT / f"tests/fixtures/dcp/run/step-{number}" for number in (1000, 900))
    under = "--under", "model.", "--config", base
    soup = tmp_path / "soup"
    run("cp", *under, "--merge", earlier, last, "views/hf.f32", soup)
    assert_same(values_of(soup), mean(values_of(last, *under), values_of(earlier, *under)))
    run("cp", *under, "--merge", earlier, last, "views/gguf/Q8_0.gguf", tmp_path / "out")
    run("diff", "--tsv", "--quantize", "Q8_0", tmp_path / "out", soup)

    expected = ties_of(values_of(base), [values_of(step, *under) for step in (last, earlier)])
    assert_same(values_of(base, *flags([last, earlier], "ties", density=0.5)), expected)


def test_checkpoints_of_deepspeed():
    first, second = (ROOT / f"tests/fixtures/zero/stage{number}" for number in (2, 3))
    theirs = [load_file(folder.with_suffix(".safetensors")) for folder in (first, second)]
    merged = values_of(first, "--merge", second)
    for name, values in theirs[0].items():
        if values.dtype == np.float32:
            assert_same_bits(merged[name], linear(values, [theirs[1][name]], [0.5]))


@pytest.mark.parametrize(("own", "other"), [(5, 7), (7, 5)])
def test_embeddings_that_gained_rows(write, own, other):
    def weights(rows):
        return {
            EMBEDDINGS: noise(rows, 3),
            HEAD: noise(rows, 3, seed=1),
            "lm_head.bias": noise(rows),
        }

    model, merge = write("m", weights(own)), flags([write("b", weights(other))], "ties", (), 0.5)
    expected = weights(own)
    for name, values in expected.items():
        values[:5] = ties(values[:5], [weights(other)[name][:5]], [1], 0.5)
    assert_same(values_of(model, *merge), expected)
    assert "only the rows that all models have" in warnings_of(model, *merge)


def test_tied_heads(write):
    config = {"model_type": "llama"}
    first, second = noise(5, 3), noise(5, 3, seed=1)
    once = write("once", {EMBEDDINGS: first}, config=config)
    twice = write("twice", {EMBEDDINGS: second, HEAD: second}, config=config)
    untied = {EMBEDDINGS: second, HEAD: -second}
    apart = write("apart", untied, config=config | {"tie_word_embeddings": False})
    both = mean({EMBEDDINGS: first, HEAD: first}, {EMBEDDINGS: second, HEAD: second})
    assert_same(values_of(once, "--merge", twice), {EMBEDDINGS: both[EMBEDDINGS]})
    assert_same(values_of(twice, "--merge", once), both)
    for tied in (once, twice):
        assert f"tensor {HEAD} has values of its own" in refusal(tied, "--merge", apart)
    expected = mean(untied, {EMBEDDINGS: first, HEAD: first})
    assert_same(values_of(apart, "--merge", once), expected)


def test_token_ids(tmp_path, write):
    def model(name, *tokens):
        vocabulary = {token: number for number, token in enumerate(tokens)}
        return write(name, {EMBEDDINGS: noise(4, 2)}, tokenizer={"model": {"vocab": vocabulary}})

    plain, grown, swapped = model("m", *"ab"), model("grown", *"abc"), model("swapped", *"ba")
    bare, broken = (write("bare", values_of(plain)), write("x", values_of(plain), tokenizer=[]))
    assert warnings_of(plain, *flags([grown, bare])) == ""
    assert 'token id 0 means "b" in the former, and "a"' in refusal(plain, *flags([grown, swapped]))
    assert "token id 0" in refusal(bare, *flags([plain, swapped]))
    assert "token ids are not checked" in warnings_of(plain, "--merge", broken)

    first, second = (
        tiny_llama(tmp_path / f"{text}.gguf", {"tokenizer.ggml.tokens": list(text)})
        for text in ("abcdefgh", "abcdefgX")
    )
    assert "token id 7" in refusal(first, "--merge", second)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ({"v": noise(2)}, "tensor w has no partner in {other}"),
        ({"v": noise(2), "w": noise(2, 3), "x": noise(1)}, "tensor x has no partner in {model}"),
        ({"v": noise(2), "w": noise(3, 2)}, "F32 [2, 3] in {model}/model.safetensors and F32 [3,"),
        ({"v": noise(2), "w": noise(4, 3)}, "tensor w has no partner of its shape"),
        ({"v": np.int8([1, 2]), "w": noise(2, 3)}, "tensor v has no partner of its kind"),
        ({"v": np.ones(2, "c8"), "w": noise(2, 3)}, "{other}/model.safetensors has no f32"),
    ],
)
def test_misfits(write, weights, cause):
    model, other = write("m", {"v": noise(2), "w": noise(2, 3)}), write("b", weights)
    assert cause.format(model=model, other=other) in refusal(model, *flags([model, other]))


def test_codes_that_are_not_decoded(tmp_path):
    module = quantized.load("gptq-4")
    module.settings["quant_method"] = "unheard_of"
    model = module.write(tmp_path / "m")
    assert "has no f32" in refusal(model, "--merge", model)


def test_a_tensor_that_no_pass_could_finish(tmp_path):
    one = noise(1)
    model = write_zip(tmp_path / "m.pt", {"w": tensor_of(np.broadcast_to(one, 1 << 50), one)})
    assert "the limit on expansion" in refusal(model, *flags([model], "slerp"))


def test_stored_names_must_be_equal(write):
    model, other = write("m", {"module.w": np.float32([1])}), write("b", {"w": np.float32([2])})
    assert values_of(model, "--merge", other) == {"module.w": 1.5}
    assert "no partner" in refusal(model, "--names", "stored", "--merge", other)


def test_cp_overwrites_no_merged_model(write):
    model, *others = (write(name, {"w": noise(2)}, config={"model_type": "x"}) for name in "mab")
    for path, target in {
        "views/hf.f32": others[1],
        "tensors/w/f32": others[0] / "model.safetensors",
        "summary.txt": others[1] / "config.json",
    }.items():
        result = run("cp", "--force", *flags(others), model, path, target, status=1)
        assert b"a file of the model" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--merge=", "expected a model"),
        ("--merge-weight 1 --merge b", "must follow"),
        *((f"--merge b --merge-weight={w}", "a number") for w in ("", "nan", "inf", "1e39", "0,5")),
        *((f"--merge b --merge-density={d}", "above 0") for d in ("", "0", "-1", "1.1", "nan")),
        ("--merge b --merge-method dare", "linear, slerp or ties"),
        ("--merge-method linear", "needs a --merge"),
        ("--merge b --merge-method ties", "needs a --merge-density"),
        ("--merge b --merge-density 0.5", "only for"),
        ("--merge b --merge c -o merge_method=slerp", "takes one --merge"),
        ("-o merge=b,merge_weight=-1,merge_method=ties,merge_density=1", "negative"),
        pytest.param("--merge b " * 64, "limit of 64", id="65 models"),
    ],
)
def test_wrong_usage(arguments, cause):
    assert cause in run("ls", *arguments.split(), "./m", status=2).stderr.decode()
