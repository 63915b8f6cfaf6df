"""--minus, against numpy's subtraction, bit for bit."""

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support.gguf_files import Tensor, write_gguf
from support.program import cat, refusal, run
from support.torch_files import tensor_of, write_zip
from support.tree import read_table

generator = np.random.default_rng(13)


def normal(*shape):
    return generator.standard_normal(shape, np.float32)


def values(root, name, file="f32"):
    return (root / "tensors" / name / file).read_bytes()


@pytest.mark.parametrize("options", ["threads=16", "simd=scalar,cache=0"])
def test_each_value_is_one_subtraction(mount, tmp_path, options):
    bits = generator.integers(0, 1 << 32, (2, 5003), np.uint32).view(np.float32)
    bits[:, :4] = [[0, -0.0, np.inf, np.nan], [0, 0, np.inf, 1]]
    base = {"blocks": normal(300, 512), "bits": bits[1], "half": normal(70, 33), "one": normal()}
    kind = gguf.GGMLQuantizationType.Q4_0
    blocks = gguf.quantize(base["blocks"] + normal(300, 512), kind)
    plain = {"bits": bits[0], "half": normal(70, 33).astype(np.float16), "one": np.array(7, "i4")}
    tensors = [Tensor.of(name, array) for name, array in plain.items()]
    model = write_gguf(
        tmp_path / "m", {"k": 1}, [*tensors, Tensor("blocks", (300, 512), kind, blocks)]
    )
    transposed = base["blocks"].T.copy()
    stored = {name: tensor_of(np.asarray(array)) for name, array in base.items()}
    write_zip(tmp_path / "a,b.pt", stored | {"blocks": tensor_of(transposed.T, transposed)})

    root = mount(model, rf"{options},minus={tmp_path}/a\,b.pt")
    for name, array in (plain | {"blocks": gguf.dequantize(blocks, kind)}).items():
        with np.errstate(all="ignore"):
            expected = (array.astype(np.float32) - base[name]).tobytes()
        assert values(root, name) == values(root, name, "raw") == expected
        assert values(root, name, "dtype") == b"F32\n"
        assert load_file(root / "views/model.f32.safetensors")[name].tobytes() == expected
        with (root / "tensors" / name / "raw").open("rb", 0) as file:
            for start in generator.integers(0, len(expected), 9):
                file.seek(start)
                assert file.read(131_077) == expected[start : start + 131_077]
    assert {row["file"] for row in read_table(root / "views/locations.tsv")} == {"-"}
    assert not [*root.glob("views/model.gguf"), *root.glob("views/hf.*")]
    assert (root / "metadata.json").read_bytes() == cat(model, "metadata.json")
    assert (root / "warnings.txt").read_bytes() == b""


def test_what_does_not_pair_is_a_warning(mount, tmp_path):
    complex_ = np.ones(2, np.complex64)
    model = {"grown": normal(5, 3), "shrunk": normal(2), "wide": normal(2, 3), "new": normal(1)}
    base = {"grown": normal(3, 3), "shrunk": normal(4), "wide": normal(2, 4), "old": normal(1)}
    save_file(model | {"c": complex_}, tmp_path / "model")
    save_file(base | {"c": complex_}, tmp_path / "base")
    root = mount(tmp_path / "model", f"minus={tmp_path}/base")
    shapes = {row["name"]: row["shape"] for row in read_table(root / "tensors.tsv")}
    assert shapes == {"grown": "3 3", "shrunk": "2"}
    assert values(root, "grown") == (model["grown"][:3] - base["grown"]).tobytes()
    assert values(root, "shrunk") == (model["shrunk"] - base["shrunk"][:2]).tobytes()
    lines = [x for x in (root / "warnings.txt").read_text().splitlines() if "difference" in x]
    assert [x.split(": ")[-1] for x in lines] == ["new", "old", "wide", "c", "grown, shrunk"]


def test_the_names_are_the_model_s(tmp_path):
    save_file({"module.w": np.float32([3])}, tmp_path / "model")
    save_file({"w": np.float32([1])}, tmp_path / "base")
    minus = "--minus", tmp_path / "base"
    assert cat(tmp_path / "model", "tensors/module.w/f32", *minus) == np.float32(2).tobytes()
    assert run("ls", "--names", "stored", *minus, tmp_path / "model", "tensors").stdout == b""


@pytest.mark.parametrize("names", [(), ("--names", "hf")])
@pytest.mark.parametrize("order", [1, -1])
def test_a_gguf_minus_its_original_is_zero(samples, order, names):
    model, base = [samples / "pairs/mixtral" / name for name in ("model.gguf", "hf")][::order]
    original = load_file(samples / "pairs/mixtral/hf/model.safetensors")
    files = [f"tensors/{name}/f32" for name in original]
    result = run("cat", *names, "--minus", base, model, *files)
    assert result.stdout == bytes(4 * sum(array.size for array in original.values()))
    assert result.stderr == b""


def test_a_changed_base_is_an_error(mount, tmp_path):
    for name in ("model", "base"):
        save_file({"w": normal(8)}, tmp_path / name)
    root = mount(tmp_path / "model", f"minus={tmp_path}/base")
    (tmp_path / "base").write_bytes(b"gone")
    with pytest.raises(OSError, match="Input/output"):
        values(root, "w")


def test_wrong_use(tmp_path):
    model = tmp_path / "model"
    save_file({"w": normal(1)}, model)
    assert "absent" in refusal(model, "--minus", tmp_path / "absent")
    assert b"only one" in run("ls", "--minus", model, "--minus", model, model, status=2).stderr
    run("ls", "-o", "minus=", model, status=2)
