"""The recipes about differences and adapters. They run on a tiny LLaMA, and on a trained one."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (so that numpy knows bfloat16)
import numpy as np
import png
from numpy.typing import NDArray
from safetensors.numpy import load_file

from support.program import run
from support.recipes import recipe_mounts, run_recipe
from support.tree import assert_same_bits, read_f32

EMBEDDINGS, QUERY = "model.embed_tokens.weight", "blk.0.attn_q.weight"
NAN_ROW = 17


def weights_in(folder: Path) -> dict[str, NDArray[np.float32]]:
    stored = load_file(folder / "model.safetensors")
    return {name: values.astype(np.float32) for name, values in stored.items()}


def tensor_in(model: Path, name: str) -> Any:
    return next(tensor for tensor in gguf.GGUFReader(model).tensors if tensor.name == name)


@contextmanager
def laid_out(folder: Path, plain_gguf: Path, **models: Path) -> Iterator[Path]:
    """Links base, tuned, adapter, original and quantized by the page's names, and mounts a to m."""
    models["q4_k_m.gguf"] = models.pop("quantized")
    for name, path in (models | dict.fromkeys(["base.gguf", "tuned.gguf"], plain_gguf)).items():
        (folder / name).symlink_to(path)
    query = tensor_in(plain_gguf, QUERY)
    with shutil.copyfile(plain_gguf, folder / "model.gguf").open("r+b") as file:
        file.seek(query.data_offset + NAN_ROW * query.data[0].nbytes)
        file.write(np.full(1, np.nan, query.data.dtype).tobytes())
    with recipe_mounts(folder):
        yield folder


class ChangeRecipes:
    """Needs two fixtures: `changes`, from laid_out, and `merged`, the adapter's result."""

    def test_what_tuning_changed(self, changes):
        run_recipe("What did tuning change, as pictures?", changes)
        base, tuned = weights_in(changes / "base"), weights_in(changes / "tuned")
        for name, values in tuned.items():
            assert_same_bits(read_f32(changes / "d/tensors" / name), values - base[name])
            if values.ndim == 2:
                picture = (changes / f"d/views/heatmap/{name}.png").read_bytes()
                assert png.Reader(bytes=picture).read()[0] > 0

        lengths = np.linalg.norm((tuned[EMBEDDINGS] - base[EMBEDDINGS]).astype(float), axis=1)
        vocabulary = json.loads((changes / "tuned/tokenizer.json").read_text())["model"]["vocab"]
        output = run_recipe("Which tokens moved most?", changes)
        rows = [line.split("\t") for line in output.split("\n")[:-1]]
        assert [int(row[0]) for row in rows] == list(np.argsort(lengths)[-10:])
        np.testing.assert_allclose([float(row[1]) for row in rows], np.sort(lengths)[-10:], 1e-6)
        unescaped = [row for row in rows if "\\" not in row[4]]
        assert unescaped
        assert all(vocabulary[row[4]] == int(row[0]) for row in unescaped)

        # A mount point is a model too.
        run("diff", changes / "d", changes / "d")

    def test_where_quantization_hurt(self, changes):
        run_recipe("Where did quantization hurt?", changes)
        original = weights_in(changes / "original")
        assert {path.name for path in (changes / "q/tensors").iterdir()} == set(original)
        tensor = tensor_in(changes / "q4_k_m.gguf", "blk.1.ffn_down.weight")
        name = "model.layers.1.mlp.down_proj.weight"
        errors = gguf.dequantize(tensor.data, tensor.tensor_type) - original[name]
        assert errors.any()
        assert_same_bits(read_f32(changes / "q/tensors" / name), errors)

    def test_the_row_with_the_nan(self, changes):
        lines = run_recipe("In which row or expert is the NaN?", changes).splitlines()
        assert [line.split()[0] for line in lines] == ["row", str(NAN_ROW)]

    def test_values_as_text(self, changes):
        corner = np.loadtxt(run_recipe("What are the values?", changes).splitlines(), np.float32)
        assert_same_bits(corner, tensor_in(changes / "base.gguf", QUERY).data[:3, :8])
        lines = run_recipe("What are the values?", changes, block=1).splitlines()
        assert (lines[0], len(lines)) == (f"{NAN_ROW + 1}c{NAN_ROW + 1}", 4)
        assert lines[3].split()[:2] == [">", "nan"]

    def test_what_an_adapter_does(self, changes, merged):
        base = weights_in(changes / "base")
        norm = np.linalg.norm
        most = max(merged, key=lambda name: norm(merged[name] - base[name]) / norm(base[name]))
        report = run_recipe("What does this adapter do?", changes, status=1)
        assert most in report
        assert f"{len(base) - len(merged)} same, {len(merged)} changed" in report

    def test_merging(self, changes, merged):
        run_recipe("Merge an adapter, with no torch and no memory", changes)
        expected = weights_in(changes / "base") | merged
        result = weights_in(changes / "merged")
        assert set(result) == set(expected)
        for name, values in expected.items():
            bound = 2**-8 * np.abs(values) + 1e-5 * np.abs(values).max()
            assert (np.abs(result[name] - values) <= bound).all(), name
        assert json.loads((changes / "merged/config.json").read_text())["dtype"] == "bfloat16"
