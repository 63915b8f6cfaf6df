"""What each guide must achieve. These checks run on a tiny LLaMA, and on the trained one."""

import json
import subprocess

import gguf
import numpy as np
import pytest

from support.adapters import weights_in
from support.guides import GUIDES
from support.program import PROGRAM, ROOT

EMBEDDINGS = "model.embed_tokens.weight"


def values_in(model, name):
    tensor = next(tensor for tensor in gguf.GGUFReader(model).tensors if tensor.name == name)
    return gguf.dequantize(tensor.data, tensor.tensor_type)


def assert_rounded_to_bf16(folder, expected):
    actual = weights_in(folder)
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        bound = 2**-8 * np.abs(values) + 1e-5 * np.abs(values).max()
        assert (np.abs(actual[name] - values) <= bound).all(), name


def assert_longest_rows(step, matrix):
    lengths = np.linalg.norm(matrix.astype(float), axis=1)
    rows = [line.split("\t") for line in step.output.split("\n")[:-1]]
    assert [int(row[0]) for row in rows] == list(np.argsort(lengths)[-3:])
    np.testing.assert_allclose([float(row[1]) for row in rows], np.sort(lengths)[-3:], 1e-6)


def assert_git_shows_changes(folder):
    """Commits a model, a changed key, and a pointer of Git LFS, in the guide's repository."""
    script = f"""
        PATH={PROGRAM.parent}:$PATH
        git config core.compression 0
        commit() {{ git add m.gguf; git -c user.name=a -c user.email=a@example.org commit -qm a; }}
        cp port.gguf m.gguf; commit
        cp wrong.gguf m.gguf; commit
        git log -p -1 >change
        echo 'version https://git-lfs.github.com/spec/v1' >m.gguf; commit
        git log -p >history
    """
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    added = [line for line in (folder / "change").read_text().split("\n") if line[:2] == "+ "]
    assert len(added) == 1
    assert "freq_base" in added[0]
    history = (folder / "history").read_text()
    assert "+version https://git-lfs" in history
    assert added[0] in history


class GuideChecks:
    """Needs two fixtures: `read(page)`, which follows a page in tmp_path, and `adapter`."""

    def test_readme(self, read, tmp_path):
        steps = read(ROOT / "README.md")
        norm = values_in(tmp_path / "Q4_K_M.gguf", "output_norm.weight")
        np.testing.assert_array_equal(np.float32(steps.of("od -An").output.split()), norm[:3])
        assert "rel_l2" in steps.of("weightfs diff").output

    def test_inspect(self, read, tmp_path):
        steps = read(GUIDES / "inspect.md")
        model = tmp_path / "model.gguf"
        corner = np.loadtxt(steps.of("views/text").output.splitlines(), np.float32)
        np.testing.assert_array_equal(corner, values_in(model, "blk.0.attn_q.weight")[:2, :4])
        embeddings = values_in(model, "token_embd.weight")
        assert float(steps.of("np.load").output) == embeddings[3].sum(dtype=float)
        assert_longest_rows(steps.of("sort -gk2"), embeddings)
        assert steps.of("xxhsum -c").output.endswith(": OK\n")

    def test_port(self, read, tmp_path):
        steps = read(GUIDES / "port.md")
        assert steps.of("1e-6 ./original port.gguf").status == 0
        wrong = steps.of("./original wrong.gguf")
        assert (wrong.status, "rope_theta" in wrong.output) == (1, True)
        original = weights_in(tmp_path / "original")["model.layers.1.mlp.down_proj.weight"]
        errors = values_in(tmp_path / "small.gguf", "blk.1.ffn_down.weight") - original
        first_row = steps.of("d/views/rows").output.split("\n")[1].split("\t")
        assert float(first_row[1]) == pytest.approx(np.linalg.norm(errors[0]), 1e-5)
        assert_git_shows_changes(tmp_path)

    def test_quantize(self, read, tmp_path):
        steps = read(GUIDES / "quantize.md")
        assert "Q4_K_M.gguf" in steps.of("du -h").output
        assert all("Paris" in step.output for step in steps if "llama-cli" in step.text)
        assert "rel_l2" in steps.of("diff --quantize").output
        assert "weighted_l2" in steps.of("diff --imatrix").output
        assert "quantize.imatrix.file" in gguf.GGUFReader(tmp_path / "IQ4_XS.gguf").fields

    def test_merge(self, read, adapter, tmp_path):
        (tmp_path / "adapter").symlink_to(adapter)
        steps = read(GUIDES / "merge.md")
        base, tuned, merged = (weights_in(tmp_path / name) for name in ("base", "tuned", "merged"))
        changed = {name for name in base if not np.array_equal(base[name], merged[name])}
        assert changed == {name for name in base if name.endswith("_proj.weight")}
        assert f"{len(changed)} changed" in steps.of("diff ./base ./adapter").output
        assert_rounded_to_bf16(tmp_path / "soup", {n: (base[n] + tuned[n]) / 2 for n in base})
        assert_longest_rows(steps.of("sort -gk2"), tuned[EMBEDDINGS] - base[EMBEDDINGS])

    def test_training(self, read, samples, tmp_path):
        (tmp_path / "run").symlink_to(ROOT / "tests/fixtures/dcp/run")
        (tmp_path / "base").symlink_to(samples / "pairs/llama/hf")
        steps = read(GUIDES / "training.md")
        assert steps.of("summary.txt").output.startswith("format: dcp\n")
        assert steps.of("weightfs diff").status == 1
        assert steps.of("awk").output.count("\n") == 1
        assert EMBEDDINGS in weights_in(tmp_path / "out")
        assert json.loads((tmp_path / "out/config.json").read_text())["model_type"] == "llama"
        assert values_in(tmp_path / "average.gguf", "token_embd.weight").any()

    @pytest.mark.unsanitized
    def test_python(self, read, tmp_path):
        steps = read(GUIDES / "python.md")
        assert "name\\tmin\\tmax" in steps.of("weightfs.open").output
        verdict, rel_l2 = steps.of("weightfs.diff").output.split()
        assert (verdict, 0 < float(rel_l2) < 0.1) == ("different", True)
        tensors = gguf.GGUFReader(tmp_path / "model.gguf").tensors
        longest = max(np.linalg.norm(gguf.dequantize(t.data, t.tensor_type)) for t in tensors)
        assert float(steps.of("multiprocessing").output) == pytest.approx(longest, 1e-5)
