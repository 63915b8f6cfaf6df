"""info, ls and cat, and wrong usage."""

import re
import shutil
import subprocess

import pytest

from support.gguf_files import ramp, write_gguf
from support.program import PROGRAM, cat, run
from support.tree import read_f32


@pytest.fixture
def model(tmp_path):
    keys = {
        "general.architecture": "toy\x1b[2J",
        "text": "words " * 100,
        "tokens": [f"t{i}" for i in range(1000)],
    }
    tensors = [ramp("blk.10.w", 2, 3), ramp("blk.2.w", 4, dtype="f2"), ramp("scalar\n")]
    return write_gguf(tmp_path / "m.gguf", keys, tensors)


def test_summary_and_tensor_table(model):
    assert cat(model, "summary.txt").decode().splitlines() == [
        "format: gguf",
        "version: 3",
        "byte_order: little",
        r"architecture: toy\x1b[2J",
        "files: 1",
        "keys: 3",
        "tensors: 3",
        "parameters: 11",
        f"bits_per_weight: {36 * 8 / 11:.2f}",
        "dtype.F16: 1",
        "dtype.F32: 2",
    ]
    assert cat(model, "tensors.tsv").decode().splitlines() == [
        "name\tdtype\tshape\telements\tbytes\tpart_of",
        "blk.2.w\tF16\t4\t4\t8\t-",
        "blk.10.w\tF32\t2 3\t6\t24\t-",
        "scalar%0A\tF32\t-\t1\t4\t-",
    ]


def test_info(model):
    text = run("info", model).stdout.decode()
    assert text.startswith(cat(model, "summary.txt").decode())
    assert re.search(r"^text +string +words words.*\.\.\. \(600 bytes\)$", text, re.M)
    assert re.search(r'^tokens +array\[string\] +\["t0", "t1", .*\(1000 elements\)$', text, re.M)
    assert re.search(r"^blk\.10\.w +2 x 3 +6 +F32$", text, re.M)
    assert "\x1b" not in text
    assert max(map(len, text.splitlines())) < 140


def test_ls_and_cat_show_the_mounted_tree(model, mount):
    root = mount(model)
    paths = list(root.rglob("*"))
    for folder in [root, *(path for path in paths if path.is_dir())]:
        listing = run("ls", "-l", model, folder.relative_to(root)).stdout.decode().splitlines()
        assert [line.split() for line in listing] == [
            ["d" if path.is_dir() else "-", str(path.stat().st_size), path.name]
            for path in folder.iterdir()
        ]
    files = [path for path in paths if path.is_file()]
    output = run("cat", model, *(path.relative_to(root) for path in files)).stdout
    assert output == b"".join(path.read_bytes() for path in files)


def test_paths(model):
    assert cat(model, "/tensors/./blk.2.w//../blk.10.w/shape") == b"2 3\n"
    assert run("ls", model, "tensors/blk.2.w/").stdout == b"dtype\nf32\nraw\nshape\n"
    assert run("ls", model, "summary.txt").stdout == b"summary.txt\n"
    assert b"no such file" in run("ls", model, "x" * 300, status=1).stderr
    assert b"not a directory" in run("ls", model, "summary.txt/", status=1).stderr


def test_cat_goes_on_after_a_bad_path(model):
    result = run("cat", model, "nothing", "tensors", "tensors/blk.2.w/dtype", status=1)
    assert result.stdout == b"F16\n"
    assert len(result.stderr.splitlines()) == 2


def test_a_failed_write_is_a_failure(model):
    result = subprocess.run(
        ["sh", "-c", '"$0" info "$1" >/dev/full', PROGRAM, model], capture_output=True, check=False
    )
    assert result.returncode == 1
    assert b"No space left" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "usage"),
        ("info", "usage"),
        ("cat m.gguf", "usage"),
        ("ls m.gguf a b", "usage"),
        ("dif a b", "dif: no such file or folder, and no such command (mount, info, ls"),
        ("sl -l m.gguf", "no such command"),
        ("info -l m.gguf", "does not take -l"),
        ("--frobnicate m.gguf", "--frobnicate"),
        ("ls m.gguf -o", "needs a value"),
        ("ls -o singel m.gguf", "singel"),
        ("ls -o single=1 m.gguf", "single"),
        ("ls -o cache m.gguf", "cache=SIZE"),
        ("ls -o cache=-1 m.gguf", "size"),
        ("ls -o cache=1T m.gguf", "size"),
        ("ls -o cache=99999999999G m.gguf", "size"),
        ("ls -o threads=0 m.gguf", "number"),
        ("ls -o simd=mmx m.gguf", "scalar"),
    ],
)
def test_wrong_usage(arguments, complaint):
    result = run(*arguments.split(), status=2)
    (line,) = result.stderr.decode().splitlines()
    assert complaint in line
    assert not result.stdout


def test_a_bare_word_names_a_model(mount, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("base", "tuned"):
        shutil.copy(model, name)
    assert read_f32(mount("tuned", "minus=base") / "tensors/blk.2.w").tolist() == [0] * 4


def test_a_word_that_names_nothing_may_be_a_mistyped_command(model):
    message = run("inof", model, status=1).stderr.decode()
    assert "inof: no such file or folder, and no such command (mount, info, " in message


def test_options_go_anywhere(model):
    assert run("-o", "cache=1k,threads=2", "ls", model, "-oallow_other", "--", "metadata").stdout


def test_help_and_version():
    assert b"weightfs info MODEL" in run("--help").stdout
    assert re.match(rb"weightfs \d+\.\d+\.\d+\n", run("--version").stdout)
