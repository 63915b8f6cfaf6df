"""`weightfs cp`: DEST appears whole or not at all, and nothing else is harmed."""

import os
import shutil
import signal
import subprocess

import pytest

from support.adapters import random_factors, write_peft
from support.host import OWNER
from support.program import PROGRAM, ROOT, cat, run, wait_until
from support.remote import write_checkpoint, write_plain
from support.server import Reply

DEMO = ROOT / "docs/demo/base.gguf"


def contents(folder):
    paths = folder.rglob("*")
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in paths}


def refused(*arguments):
    return run("cp", *arguments, status=1).stderr.decode()


def test_a_copy_is_what_a_mount_shows(mount, tmp_path):
    model = write_checkpoint(tmp_path / "model", shards=2, rows=300)
    for number, path in enumerate(("views/hf.bf16", "tensors/")):
        run("cp", "-o", "threads=16", model, path, f"{tmp_path}/{number}/")
        assert contents(tmp_path / str(number)) == contents(mount(model) / path) != {}
    run("cp", DEMO, "views/gguf/Q8_0.gguf", tmp_path / "q.gguf")
    assert (tmp_path / "q.gguf").read_bytes() == cat(DEMO, "views/gguf/Q8_0.gguf")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1", "model", "q.gguf"]


def test_only_force_replaces_and_only_like_by_like(tmp_path):
    file, folder = tmp_path / "file", tmp_path / "folder"
    folder.mkdir()
    for path in file, folder / "old":
        path.write_text("old")
    os.mkfifo(tmp_path / "pipe")
    before = contents(tmp_path)
    assert "--force replaces it" in refused(DEMO, "summary.txt", file)
    assert "--force replaces it" in refused(DEMO, "metadata", folder)
    assert "is a folder" in refused("--force", DEMO, "summary.txt", folder)
    assert "is not a folder" in refused("--force", DEMO, "metadata", file)
    assert "is not a file" in refused("--force", DEMO, "summary.txt", tmp_path / "pipe")
    assert "No such file" in refused(DEMO, "summary.txt", tmp_path / "absent/file")
    assert contents(tmp_path) == before
    run("cp", "--force", DEMO, "summary.txt", file)
    run("cp", "--force", DEMO, "tensors/output_norm.weight", folder)
    assert file.read_bytes() == cat(DEMO, "summary.txt")
    assert sorted(contents(folder)) == ["dtype", "f32", "raw", "shape"]
    assert len(list(tmp_path.iterdir())) == 3


def test_no_file_of_the_model_is_replaced(tmp_path, monkeypatch):
    model = write_checkpoint(tmp_path / "outer/model", shards=2, rows=2)
    adapter = write_peft(tmp_path / "adapter", random_factors({"layers.0": (2, 1024)}, 1))
    shard = next(model.glob("*-00002-*.safetensors"))
    links = tmp_path / "links"
    shutil.copytree(model, links, copy_function=os.symlink)
    (tmp_path / "here/deep").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "here/deep")
    before = contents(tmp_path)
    index = model / "model.safetensors.index.json"
    for file in shard, index, model / "config.json", model / "tokenizer.json", links / shard.name:
        assert "a file of the model" in refused("--force", model, "summary.txt", file)
    for folder in model, model.parent, links, ".", "..", f"{model}/.":
        assert "a file of the model" in refused("--force", model, "metadata", folder)
    flags = ("--force", "--minus", adapter / "adapter_model.safetensors")
    assert "a file of the model" in refused(*flags, adapter, "metadata", adapter)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("path", ["tensors", "views/model.gguf"])
@pytest.mark.parametrize("end", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_copy_that_does_not_finish_leaves_dest_alone(web, tmp_path, path, end):
    write_plain(tmp_path / "m.gguf", rows=1024)
    out = tmp_path / "out"
    old = out / ("dest/old" if path == "tensors" else "dest")
    old.parent.mkdir(parents=True)
    old.write_text("old")
    before = contents(out)
    failure = Reply(0, stalls=True) if end else Reply(404)
    web.fault = lambda request: request.range[1] > 14 << 20 and failure
    arguments = ["--force", f"{web.url}/m.gguf", path, out / "dest"]
    with subprocess.Popen([PROGRAM, "cp", *arguments], stderr=subprocess.DEVNULL) as copy:
        if end:
            wait_until(lambda: any(map(web.fault, web.log)))
            copy.send_signal(end)
    assert copy.returncode == (-end if end else 1)
    after = contents(out)
    if end == signal.SIGKILL and path == "tensors":
        after = {name: after[name] for name in after if not name.startswith(".dest.weightfs-")}
    assert after == before

    web.fault = lambda request: None
    run("cp", *arguments)
    assert [entry.name for entry in out.iterdir()] == ["dest"]


def test_a_private_model_gives_a_private_copy(tmp_path):
    model = shutil.copy(DEMO, tmp_path / "model.gguf")
    model.chmod(0o400)
    run("cp", model, "metadata", tmp_path / "copy")
    assert (tmp_path / "copy").stat().st_mode & 0o777 == 0o700
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "copy").iterdir()} == {0o600}


@pytest.mark.unsanitized
def test_a_disk_that_is_or_becomes_full(host):
    host.run("mount -t tmpfs -o size=16k,mode=777 tmpfs mnt")
    copy = "weightfs cp model.gguf {} mnt/copy"
    assert "MB are free" in host.run(copy.format("views/model.gguf"), OWNER, status=1)
    # These are a few bytes in all, but each file takes a page.
    assert "No space left" in host.run(copy.format("metadata"), OWNER, status=1)
    assert host.run("ls -A mnt; umount mnt") == ""
