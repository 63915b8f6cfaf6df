"""Everyday tools give the same results on a fresh mount as on a copy, for each kind of file."""

import shutil
import subprocess

import pytest

from support.gguf_files import ramp, write_gguf
from support.program import DEADLINE_SECONDS, cat, mounted, run

TOOLS = {
    "cat": 'cat "$1"',
    "head": 'head -n 3 "$1"',
    "head-all-but": 'head -n -2 "$1"',
    "tail": 'tail -n 3 "$1"',
    "tail-bytes": 'tail -c 9000 "$1"',
    "tac": 'tac "$1"',
    "wc": 'wc -lc <"$1"',
    "cmp": 'cmp "$1" "$2/../copy/$1"',
    "dd": 'dd if="$1" bs=5000 count=2 status=none',
    "cp": 'cp -f "$1" "$2/out" && cat "$2/out"',
    "tar": 'tar -cf - "$1" | tar -xOf -',
    "rsync": 'rsync -I "$1" "$2/out" && cat "$2/out"',
    "sha256sum": 'sha256sum "$1"',
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its tables take several reads, and its first tensor bypasses the page cache."""
    tensors = [ramp("a", 200, 256), *(ramp(f"t{i}", 4, 8) for i in range(400))]
    keys = {"array": [f"token {i}" for i in range(5000)], "text": "a\nb\nc\nd"}
    return write_gguf(tmp_path_factory.mktemp("tools") / "m.gguf", keys, tensors)


def one_of_each_kind(model, folder=""):
    entries = run("ls", "-l", model, folder or ".").stdout.decode().splitlines()
    for entry in entries[: 1 if len(entries) > 100 else None]:
        kind, _, name = entry.split()
        yield from one_of_each_kind(model, f"{folder}{name}/") if kind == "d" else [folder + name]


@pytest.fixture(scope="module")
def copy(model):
    for path in one_of_each_kind(model):
        (model.parent / "copy" / path).parent.mkdir(parents=True, exist_ok=True)
        (model.parent / "copy" / path).write_bytes(cat(model, path))
    return model.parent / "copy"


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_gives_what_it_gives_on_a_copy(fuse, model, copy, tool):
    assert shutil.which(TOOLS[tool].split()[0])
    scratch = model.parent / tool
    scratch.mkdir()

    def output(root, path):
        command = ["sh", "-c", TOOLS[tool], "sh", path, scratch]
        return subprocess.check_output(command, cwd=root, timeout=DEADLINE_SECONDS)

    # In this order, no file is read after one that shares its results.
    paths = [str(path.relative_to(copy)) for path in copy.rglob("*") if path.is_file()]
    paths.sort(key=lambda path: path != "views/stats.tsv")
    assert {"views/stats.tsv", "views/checksums.txt", "tensors/a/f32"} < set(paths)
    with mounted(model, scratch / "root") as daemon:
        for path in paths:
            assert output(daemon.root, path) == output(copy, path), path
