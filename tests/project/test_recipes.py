"""docs/recipes.md, from its own text. tests/real runs the blocks that need torch or llama.cpp."""

import shutil
import subprocess

import gguf
import numpy as np
import png
import pytest

from support.gguf_files import Tensor, write_gguf, write_split
from support.program import PROGRAM
from support.recipes import read_recipes, recipe_mounts, run_recipe

KEYS = {"general.architecture": "llama", "general.name": "base"}
QUERY, EXPERTS, NORM = "blk.0.attn_q.weight", "blk.0.ffn_up_exps.weight", "output_norm.weight"
random = np.random.default_rng(5)
WEIGHTS = {
    name: random.standard_normal(shape).astype(np.float16)
    for name, shape in {QUERY: (64, 64), EXPERTS: (4, 32, 64), NORM: (64,)}.items()
}


def tensors_with(changes):
    return [Tensor.of(name, array) for name, array in (WEIGHTS | changes).items()]


def quantized(name, kind):
    return Tensor(name, WEIGHTS[name].shape, kind, gguf.quantize(WEIGHTS[name], kind).tobytes())


@pytest.fixture(scope="module")
def folder(fuse, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    kinds = gguf.GGMLQuantizationType
    small = [quantized(QUERY, kinds.Q4_0), quantized(EXPERTS, kinds.Q8_0), tensors_with({})[2]]
    write_gguf(folder / "base.gguf", KEYS, tensors_with({}))
    write_gguf(folder / "f16.gguf", KEYS, tensors_with({}))
    write_gguf(folder / "q4_k_m.gguf", KEYS, small)
    write_gguf(
        folder / "tuned.gguf",
        KEYS | {"general.name": "tuned"},
        tensors_with({QUERY: -WEIGHTS[QUERY]}),
    )
    write_gguf(folder / "model.gguf", KEYS, tensors_with({NORM: np.float16([1, np.nan])}))
    write_split(folder / "split", KEYS, [tensors_with({})[:1], tensors_with({})[1:]])
    with recipe_mounts(folder):
        yield folder


def test_no_block_goes_untested():
    """A new block in the page needs a test, and a higher count here."""
    assert sum(map(len, read_recipes().values())) == 20


def test_touched_tensors(folder):
    lines = run_recipe("Which tensors did a fine-tune touch?", folder, status=1).splitlines()
    assert [line.split()[-1] for line in lines if line[0] in "<>"] == [f"tensors/{QUERY}/raw"] * 2


def test_cost_of_quantization(folder):
    report = run_recipe("What did quantization cost?", folder, status=1)
    assert report.index(f"{QUERY}  F16 -> Q4_0") < report.index(f"{EXPERTS}  F16 -> Q8_0")
    assert run_recipe("What did quantization cost?", folder, block=1).split() == [QUERY]


def test_finding_nans(folder):
    lines = run_recipe("Where are the NaNs?", folder).splitlines()
    assert [line.split()[0] for line in lines] == [NORM]


def test_checking_again(folder):
    assert run_recipe("Has a model changed since I checked it?", folder).count(": OK\n") == 3


def test_one_expert(folder):
    expected = WEIGHTS[EXPERTS][3].sum(dtype=float)
    assert run_recipe("One expert of a mixture", folder) == f"(32, 64) {expected}\n"


def test_looking_at_a_layer(folder):
    assert "#" * 40 in run_recipe("What does this layer look like?", folder)
    assert png.Reader(bytes=(folder / "layer.png").read_bytes()).read()[:2] == (320, 144)


def test_merging_parts(folder):
    run_recipe("A split or old GGUF as one modern file", folder, block=1)
    assert (folder / "merged.gguf").read_bytes() == (folder / "base.gguf").read_bytes()


def test_git(folder, tmp_path):
    shutil.copy(folder / "base.gguf", tmp_path / "model.gguf")
    subprocess.run("git init -q && git add model.gguf", shell=True, cwd=tmp_path, check=True)
    shutil.copy(folder / "tuned.gguf", tmp_path / "model.gguf")
    lines = run_recipe("Readable model changes in git", tmp_path).splitlines()
    added = [line for line in lines if line.startswith("+") and not line.startswith("+++")]
    assert len(added) == 2
    assert '"tuned"' in added[0]
    assert added[1].endswith(f"tensors/{QUERY}/raw")

    commit = "git -c user.name=a -c user.email=a@example.org commit -qam a"
    subprocess.run(commit, shell=True, cwd=tmp_path, check=True)
    (tmp_path / "model.gguf").write_text("version https://git-lfs.github.com/spec/v1\nsize 12\n")
    subprocess.run(commit, shell=True, cwd=tmp_path, check=True)
    history = subprocess.check_output(
        f"PATH={PROGRAM.parent}:$PATH git log -p", shell=True, cwd=tmp_path, text=True
    )
    assert "+size 12" in history
    assert '"tuned"' in history
