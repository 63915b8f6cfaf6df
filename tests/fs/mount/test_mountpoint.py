"""The folder to mount on: made, missing, or left dead."""

import shutil
import subprocess

import pytest

from support.make import MODEL
from support.program import PROGRAM, is_mounted, run, unmount, wait_until


@pytest.fixture
def here(fuse, tmp_path, monkeypatch):
    """The current folder, with no mount in it once the test ends."""
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    for path in filter(is_mounted, tmp_path.iterdir()):
        unmount(path)


def complaint(*arguments):
    (line,) = run(*arguments, status=1).stderr.decode().splitlines()
    return line


@pytest.mark.parametrize(
    ("file", "folder"),
    [
        ("Llama-3.2-Q4_K_M.gguf", "Llama-3.2-Q4_K_M"),
        ("a b-00001-of-00001.gguf", "a b"),
        ("sha256-0123", "sha256-0123-2"),  # the model itself has the name
        ("-x\n.gguf", "%2Dx%0A"),
        ("..gguf", "model"),
    ],
)
def test_a_folder_is_made_named_and_removed(file, folder, here):
    shutil.copy(MODEL, here / file)
    assert run(f"./{file}").stdout.decode() == f"{folder}\n"
    assert (here / folder / "summary.txt").is_file()
    subprocess.run(["fusermount3", "-u", here / folder], check=True)
    wait_until(lambda: not (here / folder).exists())


def test_a_folder_that_exists_is_neither_taken_nor_removed(here):
    (here / "base").mkdir()
    assert [run(MODEL).stdout for _ in range(2)] == [b"base-2\n", b"base-3\n"]
    assert run(MODEL, "base").stdout == b""
    for name in "base", "base-2", "base-3":
        unmount(here / name)
    wait_until(lambda: [path.name for path in here.iterdir()] == ["base"])


def test_a_signal_removes_the_folder_too(here):
    with subprocess.Popen([PROGRAM, "-f", MODEL], stdout=subprocess.PIPE) as daemon:
        name = daemon.stdout.readline()
        daemon.terminate()
    assert (name, daemon.returncode) == (b"base\n", 0)
    assert not list(here.iterdir())


def test_a_failed_mount_leaves_no_folder(here):
    run("-o", "blkdev", MODEL, status=1)
    assert not list(here.iterdir())


def test_what_cannot_be_a_mount_point(here):
    assert "does not exist" in complaint(MODEL, "missing")
    assert "not a directory" in complaint(MODEL, MODEL)


def test_a_mount_may_cover_its_own_model(here):
    (here / "folder").mkdir()
    shutil.copy(MODEL, here / "folder")
    expected = run("cat", MODEL, "tensors/token_embd.weight/f32").stdout
    run("folder/base.gguf", "folder")
    assert (here / "folder/tensors/token_embd.weight/f32").read_bytes() == expected


@pytest.mark.parametrize("name", ["base", "it's $HOME"])
def test_a_dead_mount_gets_the_command_that_clears_it(name, here):
    model = shutil.copy(MODEL, here / f"{name}.gguf")
    with subprocess.Popen([PROGRAM, "-f", model], stdout=subprocess.PIPE) as daemon:
        daemon.stdout.readline()
        daemon.kill()
    line = complaint(model, name)
    assert complaint(model) == line
    subprocess.run(["sh", "-c", line.split("clear it with: ")[1]], check=True)
    run(model, name)
    assert (here / name / "summary.txt").is_file()


def test_auto_unmount_removes_a_made_folder(here):
    command = [PROGRAM, "-f", "-o", "auto_unmount", MODEL]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as daemon:
        assert daemon.stdout.readline() == b"base\n"
        daemon.kill()
    wait_until(lambda: not list(here.iterdir()))
    assert run("-o", "auto_unmount", MODEL).stdout == b"base\n"
    assert (here / "base/summary.txt").is_file()


def test_a_security_context_is_one_option():
    run("ls", "-o", 'context="system_u:object_r:fusefs_t:s0:c1,c2"', MODEL)
