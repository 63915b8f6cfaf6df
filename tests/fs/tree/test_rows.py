"""views/rows, against numpy and gguf-py."""

import json
import os
import random

import gguf
import numpy as np
import pytest

from support.gguf_files import Tensor, ramp, write_gguf
from support.proc import bytes_read
from support.program import cat, run
from support.safetensors_files import write_weights
from support.torch_files import floats

HEADER = "row\tl2\tmax_abs\tnonfinite\ttoken\n"
TOKENS = {
    "a": "a", "": "", "=1+1": "\\x3d1+1", "+": "\\x2b", "-": "\\x2d", "@a@": "\\x40a@",
    '"q"': '\\x22q"', "\t\n\\": "\\t\\n\\\\", "▁é": "▁é", "\x1b[0m": "\\x1b[0m", "\0": "\\x00",
}  # fmt: skip
CELLS = list(TOKENS.values())


def rows_of(text):
    assert text.decode().startswith(HEADER)
    return [line.split("\t") for line in text.decode().split("\n")[1:-1]]


def tokens_of(model, name, *flags):
    return [row[4] for row in rows_of(cat(model, f"views/rows/{name}.tsv", *flags))]


def assert_figures(text, values):
    values = values.reshape(-1, values.shape[-1]).astype(float)
    finite = np.where(np.isfinite(values), values, 0)
    has_none = np.where(np.isfinite(values).any(1), 0, np.nan)
    table = np.array([[float(cell) for cell in row[:4]] for row in rows_of(text)])
    assert (table[:, 0] == np.arange(len(values))).all()
    np.testing.assert_allclose(table[:, 1], np.linalg.norm(finite, axis=1) + has_none, rtol=1e-8)
    np.testing.assert_allclose(table[:, 2], np.abs(finite).max(1) + has_none, rtol=1e-8)
    assert (table[:, 3] == (~np.isfinite(values)).sum(1)).all()


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """A GGUF, and its values."""
    generator = np.random.default_rng(13)
    shapes = {"tall": (3000, 37), "column": (50, 1), "wide": (3, 70_001), "experts": (3, 5, 64)}
    arrays = {name: generator.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    arrays["tall"][:7] *= np.float32([[0], [1e37], [1e-42], [np.nan], [np.inf], [1], [1]])
    arrays["tall"][5, [0, 36]] = arrays["wide"][1, [0, 70_000]] = [np.nan, -np.inf]
    tensors = [Tensor.of(name, array) for name, array in arrays.items()]
    kind = gguf.GGMLQuantizationType.Q4_0
    blocks = gguf.quantize(generator.standard_normal((700, 96), np.float32), kind)
    tensors.append(Tensor("token_embd.weight", (700, 96), kind, blocks.tobytes()))
    arrays["token_embd.weight"] = gguf.dequantize(blocks, kind)
    keys = {"tokenizer.ggml.tokens": ["t" * (number % 9) for number in range(690)]}
    return write_gguf(tmp_path_factory.mktemp("rows") / "m.gguf", keys, tensors), arrays


@pytest.mark.parametrize("options", ["threads=16", "simd=scalar,page_cache"])
def test_figures_and_any_range(mount, weights, options):
    model, arrays = weights
    root, choose = mount(model, options), random.Random(1)
    for name, values in arrays.items():
        path = root / f"views/rows/{name}.tsv"
        text = cat(model, f"views/rows/{name}.tsv")
        assert_figures(text, values)
        assert path.stat().st_size == len(text)
        with path.open("rb") as file:
            for _ in range(60):
                start, count = choose.randrange(len(text)), choose.choice([1, 2, 47, 5000])
                assert os.pread(file.fileno(), count, start) == text[start : start + count]
            assert file.read() == text


def test_the_bytes_and_which_tensors_have_a_table(tmp_path):
    values = np.zeros((11, 10), np.float32)
    values[0, :3] = [3, -4, np.nan]
    empty = {"no_rows": np.zeros((0, 3), "f4"), "no_columns": np.zeros((1, 0), "f4")}
    others = {"vector": floats(3), "scalar": np.array(1.0)}
    model = write_weights(tmp_path / "m.safetensors", {"w": values} | empty | others)
    names = run("ls", model, "views/rows").stdout.split()
    assert names == [b"no_columns.tsv", b"no_rows.tsv", b"w.tsv"]
    lines = cat(model, "views/rows/w.tsv").decode().splitlines(keepends=True)
    assert lines[:2] == [HEADER, " 0\t 5.00000000e+00\t 4.00000000e+00\t 1\t-\n"]
    assert lines[-1] == "10\t 0.00000000e+00\t 0.00000000e+00\t 0\t-\n"
    assert cat(model, "views/rows/no_rows.tsv").decode() == HEADER
    assert rows_of(cat(model, "views/rows/no_columns.tsv")) == [
        ["0", " 0.00000000e+00", " 0.00000000e+00", "0", "-"]
    ]


def test_a_range_costs_only_its_rows(serve, tmp_path):
    shape = (1 << 20, 1 << 12)
    model = write_gguf(tmp_path / "m.gguf", {}, [Tensor("w", shape, 0, b"")])
    os.truncate(model, model.stat().st_size + 4 * shape[0] * shape[1])
    daemon = serve(model)
    with (daemon.root / "views/rows/w.tsv").open("rb", buffering=0) as file:
        file.seek(-100, os.SEEK_END)
        assert file.read().split(b"\n")[-2].startswith(b"1048575\t 0.0")
    assert bytes_read(daemon) < 4 << 20


def test_tokens_from_keys(tmp_path):
    count = len(TOKENS) + 1
    shapes = {"token_embd": count + 1, "output": count, "blk.0.attn_output": count, "lm_head": 2}
    tensors = [ramp(f"{name}.weight", rows, 2) for name, rows in shapes.items()]
    model = write_gguf(tmp_path / "m.gguf", {"tokenizer.ggml.tokens": [*TOKENS, b"\xff"]}, tensors)
    assert tokens_of(model, "token_embd.weight") == [*CELLS, "\\xff", "-"]
    assert tokens_of(model, "output.weight") == [*CELLS, "\\xff"]
    assert tokens_of(model, "blk.0.attn_output.weight") == ["-"] * count
    assert tokens_of(model, "lm_head.weight") == ["-"] * 2


ADDED = [{"id": len(TOKENS) + 1, "content": "<end>"}]
BPE = {
    "merges": [['"vocab":', "}"]],
    "vocab": dict(reversed([(t, i) for i, t in enumerate(TOKENS)])),
}
UNIGRAM = {"vocab": [[token, -1.5] for token in TOKENS]}
WHOLE = json.dumps({"added_tokens": ADDED, "decoder": {"model": 1}, "model": BPE}, indent=1)


@pytest.mark.parametrize(
    ("text", "is_known"),
    [
        (WHOLE, True),
        ("\ufeff" + WHOLE.replace("\n", "\r\n"), True),
        (json.dumps({"model": UNIGRAM, "added_tokens": ADDED}, ensure_ascii=False), True),
        (WHOLE[:-20], False),
        ("", False),
        ("version https://git-lfs.github.com/spec/v1\n", False),
        ('{"model": {"vocab": {"a": 0, "b": -1}}}', False),
        ('{"model": {"vocab": {"a": 0, "b": 99999999999}}}', False),
    ],
    ids=range(8),
)
def test_tokens_from_a_tokenizer_json(tmp_path, text, is_known):
    count = len(TOKENS) + 3
    names = ["model.embed_tokens.weight", "lm_head.weight", "model.not_embed_tokens.weight"]
    write_weights(tmp_path / "model.safetensors", {name: floats(count, 2) for name in names})
    (tmp_path / "tokenizer.json").write_bytes(text.encode())
    expected = [*CELLS, "-", "<end>", "-"] if is_known else ["-"] * count
    assert [tokens_of(tmp_path, name) for name in names] == [expected, expected, ["-"] * count]


def test_tokens_outlast_derivations(samples):
    pair = samples / "pairs/llama"
    expected = tokens_of(pair / "model.gguf", "token_embd.weight")
    assert expected[:4] == ["<unk>", "<s>", "</s>", "<0x00>"]
    for model, *flags in [
        (pair / "hf",),
        (pair / "hf", "--lora", pair / "lora_embed"),
        (pair / "hf", "--minus", pair / "model.gguf"),
        (pair / "model.gguf", "--names", "hf"),
        (pair / "model.gguf", "--names", "hf", "--lora", pair / "lora_embed"),
        (pair / "model.gguf", "--minus", pair / "hf"),
    ]:
        for name in ("model.embed_tokens.weight", "lm_head.weight"):
            assert tokens_of(model, name, *flags) == expected
