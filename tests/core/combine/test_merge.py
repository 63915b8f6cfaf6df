"""The values of --merge, against numpy. tests/real/test_merges.py has mergekit judge them."""

import gguf
import ml_dtypes
import numpy as np
import pytest

from support import package
from support.adapters import values_of
from support.gguf_files import Tensor, write_gguf
from support.merges import flags, linear, slerp, ties
from support.proc import bytes_read
from support.program import cat, run
from support.remote import noise
from support.safetensors_files import write_weights
from support.torch_files import tensor_of, write_zip
from support.tree import assert_same_bits, raises_eio, read_f32

# The first has three stripes, and the others lie around the size at which selection changes.
SHAPES = {"large": (1537, 1024), "over": (16385,), "under": (128, 128), "odd": (7, 3), "one": ()}
CASES = {
    "linear": ([0.3, -1.25], None, lambda m, b: linear(m, b, [0.3, -1.25])),
    "slerp": ([0.3], None, lambda m, b: slerp(m, b[0], 0.3)),
    "ties": ([0.7, 1.5], 0.37, lambda m, b: ties(m, b, [0.7, 1.5], 0.37)),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A GGUF with Q8_0, safetensors of BF16, and a transposed PyTorch file; and their values."""
    folder = tmp_path_factory.mktemp("models")
    base = {name: np.asarray(noise(*shape)) for name, shape in SHAPES.items()}
    kind = gguf.GGMLQuantizationType.Q8_0
    blocks = gguf.quantize(base["large"], kind)
    tensors = [Tensor.of(name, array) for name, array in base.items() if name != "large"]
    write_gguf(folder / "m.gguf", {}, [Tensor("large", SHAPES["large"], kind, blocks), *tensors])
    base["large"] = gguf.dequantize(blocks, kind)

    first, second = (
        {name: np.asarray(base[name] + noise(*shape, seed=seed)) for name, shape in SHAPES.items()}
        for seed in (1, 2)
    )
    first = {name: array.astype(ml_dtypes.bfloat16) for name, array in first.items()}
    write_weights(folder / "b.safetensors", first)
    columns = second["large"].T.copy()
    stored = {name: tensor_of(array) for name, array in second.items()}
    write_zip(folder / "c.pt", stored | {"large": tensor_of(columns.T, columns)})
    first = {name: array.astype(np.float32) for name, array in first.items()}
    return [folder / name for name in ("m.gguf", "b.safetensors", "c.pt")], [base, first, second]


@pytest.fixture
def merge(tmp_path):
    """merge(arrays, ...) merges models of one tensor each."""

    def merge(arrays, *arguments, **keywords):
        model, *others = (
            write_weights(tmp_path / f"{i}.safetensors", {"w": np.asarray(array, np.float32)})
            for i, array in enumerate(arrays)
        )
        content = cat(model, "tensors/w/f32", *flags(others, *arguments, **keywords))
        return np.frombuffer(content, np.float32)

    return merge


@pytest.mark.parametrize("method", CASES)
def test_the_bits_depend_on_no_range_thread_or_kernel(models, mount, method):
    (model, *others), (base, *values) = models
    weights, density, formula = CASES[method]
    others, values = others[: len(weights)], values[: len(weights)]
    plain = values_of(model, "-o", "threads=1", *flags(others, method, weights, density))
    for name in SHAPES:
        expected = formula(base[name], [each[name] for each in values])
        if method == "slerp":  # its two factors are rounded
            np.testing.assert_allclose(plain[name], expected, rtol=1e-6, atol=5e-7)
        else:
            assert_same_bits(plain[name], expected)

    options = [f"merge={path},merge_weight={w}" for path, w in zip(others, weights, strict=True)]
    options += [f"merge_method={method}", *[f"merge_density={density}"] * bool(density)]
    generator = np.random.default_rng(5)
    for more in ("threads=16", "threads=2,simd=scalar,cache=0"):
        root = mount(model, ",".join([*options, more]))
        for name in SHAPES:
            folder, content = root / "tensors" / name, plain[name].tobytes()
            with (folder / "raw").open("rb", 0) as file:
                for start, size in generator.integers(0, [len(content), 200_000], (9, 2)):
                    file.seek(start)
                    assert file.read(size) == content[start : start + size]
            assert (folder / "f32").read_bytes() == content
            assert (folder / "dtype").read_text() == "F32\n"


def test_default_weights(merge):
    arrays = [noise(50, seed=seed) for seed in range(4)]
    np.testing.assert_allclose(merge(arrays), np.mean(arrays, 0, np.float64), rtol=1e-7)
    expected = linear(arrays[0], arrays[1:], [0.25, 2, 0.25])
    assert_same_bits(merge(arrays, weights=[None, 2, None]), expected)
    np.testing.assert_allclose(merge(arrays[:2], "slerp"), slerp(*arrays[:2], 0.5), atol=5e-7)
    expected = ties(arrays[0], arrays[1:], [1, 3, 1], 0.5)
    assert_same_bits(merge(arrays, "ties", [None, 3, None], 0.5), expected)


def test_64_models(merge):
    arrays = [noise(9, seed=seed) for seed in range(64)]
    np.testing.assert_allclose(merge(arrays), np.mean(arrays, 0, np.float64), rtol=1e-7)
    assert_same_bits(merge(arrays, "ties", density=0.5), ties(arrays[0], arrays[1:], [1] * 63, 0.5))


@pytest.mark.parametrize(
    ("count", "method", "density"), [(3, "linear", None), (2, "slerp", None), (3, "ties", 0.5)]
)
def test_what_all_models_agree_on_stays(merge, count, method, density):
    values = np.append(noise(99), np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 3e38]))
    assert_same_bits(merge([values] * count, method, density=density), values)


@pytest.mark.parametrize("method", ["linear", "slerp"])
@pytest.mark.parametrize("weight", [0, 1])
def test_the_ends_are_the_models(merge, method, weight):
    arrays = [noise(999), noise(999, seed=1) / 7]
    assert_same_bits(merge(arrays, method, [weight]), arrays[weight])


@pytest.mark.parametrize("size", [1001, 40_001])
def test_any_bits(merge, size):
    arrays = np.random.default_rng(size).integers(0, 1 << 32, (3, size), np.uint32).view("f4")
    arrays[:, :4] = [[np.inf, 1, 0, 1], [1, np.inf, np.inf, np.nan], [1, -np.inf, 1, 2]]
    np.testing.assert_array_equal(merge(arrays), linear(arrays[0], arrays[1:], [1 / 3] * 2))
    for density in (1e-3, 0.5, 0.999):  # the first ends among the NaNs
        expected = ties(arrays[0], arrays[1:], [1, 0.5], density)
        assert_same_bits(merge(arrays, "ties", [1, 0.5], density), expected)


@pytest.mark.parametrize(
    ("other", "t", "expected"),
    [
        ([0, 2], 0.5, [0.5**0.5, 2**0.5]),
        ([0, 1], 1 / 3, [0.75**0.5, 0.5]),
        ([0, 1], 2, [-1, 0]),
        ([3, 0], 0.25, [1.5, 0]),  # parallel
        ([-3, 0], 0.25, [0, 0]),
        ([1, 0.031], 0.5, [1, 0.0155]),  # the cosine is 0.99952
        ([1, 0.032], 0.5, [1.000128, 0.016002]),  # and here 0.99949
        ([0, 0], 0.5, [0.5**0.5, 0]),  # mergekit takes this for a right angle
        ([3, np.nan], 0.5, [2, np.nan]),
        ([3, np.inf], 0.5, [2, np.inf]),
    ],
)
def test_slerp_by_hand(merge, other, t, expected):
    np.testing.assert_allclose(merge([[1, 0], other], "slerp", [t]), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("differences", "weights", "density", "expected"),
    [
        ([[1, -2, 2, 2, 3]], [1], 0.4, [0, -2, 2, 2, 3]),  # all at the threshold are kept
        ([[1, -2, 3, 4, 5]], [9], 0.59, [0, 0, 0, 4, 5]),
        ([[1, -5, 3, 4, 2]], [1], 0.01, [0, -5, 0, 0, 0]),
        ([[2, -2, 4, 0, 0], [-2, 2, 2, -1, 0]], [1, 1], 1, [2, 2, 3, -1, 0]),  # a draw goes to plus
        ([[2, -4, 4, 1, 1], [-1, 1, 8, 0, 1]], [1, 3], 1, [-1, -4, 7, 1, 1]),
        ([[1, 2, 3, 4, 5], [9, 9, 9, 9, -9]], [1, 0], 1, [1, 2, 3, 4, 5]),
    ],
)
def test_ties_by_hand(merge, differences, weights, density, expected):
    arrays = 10 + np.float32([[0] * 5, *differences])
    assert_same_bits(merge(arrays, "ties", weights, density), 10 + np.float32(expected))


@pytest.mark.parametrize("method", ["slerp", "ties"])
def test_figures_are_found_once_and_only_for_what_is_read(serve, tmp_path, method):
    for seed, name in enumerate("ab"):
        write_weights(tmp_path / name, {key: noise(1 << 20, seed=seed) for key in ("v", "w")})
    density = ",merge_density=0.5" * (method == "ties")
    daemon = serve(tmp_path / "a", f"merge={tmp_path}/b,merge_method={method},cache=0{density}")

    def passes():
        return bytes_read(daemon) // (8 << 20)

    assert passes() == 0
    with (daemon.root / "tensors/w/f32").open("rb", 0) as file:
        for start in range(0, 4 << 20, 1 << 19):
            file.seek(start)
            file.read(100)
            assert passes() == {"slerp": 1, "ties": 2}[method]


def test_a_changed_model_is_an_error(mount, tmp_path):
    for name in "ab":
        write_weights(tmp_path / name, {"w": noise(1 << 20)})
    root = mount(tmp_path / "a", f"merge={tmp_path}/b,merge_method=ties,merge_density=0.5")
    (tmp_path / "b").write_bytes(b"gone")
    with raises_eio():
        read_f32(root / "tensors/w")


def test_remote_models(models, web, tmp_path):
    (model, *others), _ = models
    for other in others:
        (tmp_path / other.name).write_bytes(other.read_bytes())
    urls = [f"{web.url}/{other.name}" for other in others]
    local, remote = (
        cat(model, "views/model.bf16.safetensors", *flags(each, "ties", density=0.2))
        for each in (others, urls)
    )
    assert remote == local


def test_diff_and_minus_see_the_merge(tmp_path):
    for name, value in {"a": 1, "b": 3, "mean": 2}.items():
        write_weights(tmp_path / name, {"w": np.float32([value])})
    a, mean, merge = tmp_path / "a", tmp_path / "mean", flags([tmp_path / "b"])
    run("diff", *merge, mean, a)
    run("diff", *merge, a, status=1)
    assert values_of(a, "--minus", mean, *merge)["w"] == 0


@pytest.mark.unsanitized
def test_python(models):
    (model, *others), (base, *values) = models
    weightfs = package.load()
    keywords = {"merge": others, "merge_weight": [None, 2], "merge_method": "ties"}
    with weightfs.open(model, **keywords, merge_density=0.25) as merged:
        expected = ties(base["large"], [each["large"] for each in values], [1, 2], 0.25)
        assert_same_bits(merged.tensors["large"][700:703], expected[700:703])
    with pytest.raises(weightfs.Error, match="ties needs"):
        weightfs.open(model, **keywords)
