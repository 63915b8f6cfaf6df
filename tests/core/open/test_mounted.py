"""A mount point of weightfs as MODEL, A, B or BASE."""

import json
import os
import shutil

import numpy as np
import pytest

from support.figures import diff_rows
from support.gguf_files import Value, ramp, write_gguf
from support.program import PROGRAM, ROOT, cat, mounted, output_of, refusal, run
from support.safetensors_files import write_weights

FIXTURES = ROOT / "tests/fixtures"
BASE, TUNED = (ROOT / f"docs/demo/{name}.gguf" for name in ("base", "tuned"))
SAME_FILES = ["tensors.tsv", "metadata.tsv", "metadata.json", "views/checksums.txt"]


def assert_same_model(root, model, *options):
    for name in [*SAME_FILES, "views/stats.tsv"]:
        assert cat(root, name) == cat(model, name, *options), name
    mine, theirs = (
        cat(m, "summary.txt", *o).splitlines() for m, o in ((root, ()), (model, options))
    )
    assert [line for line in theirs if line not in mine and not line.startswith(b"files")] == []


@pytest.mark.parametrize(
    "model",
    [BASE, *(FIXTURES / name for name in ("folders/twins", "legacy/ggjt1-Q4_0.bin"))]
    + [FIXTURES / f"pytorch/{name}.pt" for name in ("dtypes", "big-endian")]
    + [FIXTURES / "quantized/bnb-nf4.safetensors"],
    ids=lambda path: path.name,
)
def test_it_is_the_model_that_it_shows(mount, model):
    root = mount(model)
    assert_same_model(root, model)
    assert diff_rows(root, model, status=0) == diff_rows(model, model, status=0)
    run("diff", model, root)


def test_keys_keep_their_types_and_names_their_bytes(mount, tmp_path):
    keys = {"f": 0.1, "nan": np.nan, "u": Value("u8", 3), "floats": [1.0, np.inf], "a/b": ["\n"]}
    keys |= {"bytes": b"\xff", "tokens": [b"\x80\t\\n", "\ufffd", ""]}
    model = write_gguf(tmp_path / "a.gguf", keys, [ramp("a/%b", 2, 3), ramp("..", 4), ramp("", 1)])
    root = mount(model, f"minus={model}")
    assert_same_model(root, model, "--minus", model)
    assert b"Keys: 0 changed." in run("diff", root, model, status=1).stdout
    write_weights(tmp_path / "b/model.safetensors", {"w": np.ones(2, "f4")})
    (tmp_path / "b/config.json").write_text(json.dumps({"a": 8.0, "b": None, "c": [1, "x", {}]}))
    assert_same_model(mount(tmp_path / "b"), tmp_path / "b")


def test_a_mount_of_mounts(mount):
    root = mount(mount(TUNED), f"minus={mount(BASE)}")
    assert (root / "views/checksums.txt").read_bytes() == cat(
        TUNED, "views/checksums.txt", "--minus", BASE
    )


def test_names_pair_through_a_mount(mount, samples):
    pair = samples / "pairs/llama"
    expected = diff_rows(pair / "hf", pair / "model.gguf", status=0)
    assert diff_rows(mount(pair / "hf"), mount(pair / "model.gguf"), status=0) == expected
    assert set(diff_rows(pair / "hf", mount(pair / "model.gguf", "names=hf"), status=0)) == {
        *expected
    }


def test_what_the_mount_cannot_read_stays_unreadable(mount, tmp_path):
    model = tmp_path / "cut.safetensors"
    write_weights(model, {"a": np.ones(8, "f4"), "b": np.ones(8, "f4")})
    os.truncate(model, model.stat().st_size - 4)
    root = mount(model)
    assert [row["status"] for row in diff_rows(root, root, status=2).values()] == ["same", "-"]
    assert b"truncated" in cat(root, "warnings.txt")


@pytest.mark.parametrize(
    "row", ["w\tF32\t3\t3\t8\t-", "w\tF32\t2\t2\t12\t-", "../w\tF32\t2\t2\t8\t-", "w\tF32\tx", "w"]
)
def test_a_copy_that_was_edited_is_refused(mount, tmp_path, row):
    write_weights(tmp_path / "w.safetensors", {"w": np.ones(2, "f4")})
    copy = tmp_path / "copy"
    shutil.copytree(mount(tmp_path / "w.safetensors"), copy)
    run("diff", copy, tmp_path / "w.safetensors")
    (copy / "tensors.tsv").write_text(f"name\n{row}\n")
    assert "tensors.tsv is not in the form that weightfs writes" in refusal(copy)


def test_it_may_have_more_tensors_than_a_process_has_open_files(mount, tmp_path):
    model = tmp_path / "many.safetensors"
    write_weights(model, {f"t{i}": np.full(3, i, "f4") for i in range(5000)})
    root = mount(model)
    limited = ("prlimit", "--nofile=1024", PROGRAM)
    assert output_of(*limited, "cat", root, "views/checksums.txt").encode() == cat(
        model, "views/checksums.txt"
    )
    output_of(*limited, "diff", root, root)


def test_files_without_a_descriptor_are_still_the_original_ones(mount, tmp_path):
    """They are found under a mount that covers them, and a replaced one is noticed."""
    model = tmp_path / "many.safetensors"
    write_weights(model, {f"t{i}": np.full(3, i, "f4") for i in range(100)})
    copy = tmp_path / "copy"
    shutil.copytree(mount(model), copy)
    last = os.open(copy / "tensors/t99", os.O_PATH)
    shutil.copy2(copy / "tensors/t98/raw", tmp_path / "other")
    os.utime(tmp_path / "other", ns=(0, (copy / "tensors/t99/raw").stat().st_mtime_ns))
    with mounted(copy, copy, program=("prlimit", "--nofile=64", PROGRAM, "-f")):
        assert (copy / "tensors/t98/f32").read_bytes() == np.full(3, 98, "f4").tobytes()
        os.rename(tmp_path / "other", "raw", dst_dir_fd=last)
        with pytest.raises(OSError, match="Input/output error"):
            (copy / "tensors/t99/f32").read_bytes()
    os.close(last)
