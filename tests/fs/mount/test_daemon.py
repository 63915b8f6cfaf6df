"""Starting and stopping."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.gguf_files import ramp, write_gguf
from support.program import DEADLINE_SECONDS, PROGRAM, is_mounted, run, unmount, wait_until
from support.tree import read_f32


@pytest.fixture
def model(tmp_path):
    return write_gguf(tmp_path / "a modèl, v2.gguf", {}, [ramp("w", 3)])


@pytest.fixture
def root(fuse, tmp_path):
    path = tmp_path / "mount point"
    path.mkdir()
    yield path
    unmount(path)


def is_open_anywhere(path):
    def holds(folder):
        try:
            return any(link.readlink() == path for link in folder.iterdir())
        except OSError:
            return False

    return any(map(holds, Path("/proc").glob("[0-9]*/fd")))


@pytest.mark.parametrize("redirections", ["", "<&- >&- 2>&-"])
def test_a_daemon_serves_at_once_and_ends_with_its_mount(redirections, model, root):
    script = f'exec "$0" "$1" "$2" {redirections}'
    command = ["sh", "-c", script, PROGRAM, model.name, root.name]
    subprocess.run(command, cwd=model.parent, capture_output=True, check=True, timeout=60)
    assert read_f32(root / "tensors/w").tolist() == [1, 2, 3]
    assert is_open_anywhere(model)

    subprocess.run(["fusermount3", "-u", root], check=True)
    wait_until(lambda: not is_open_anywhere(model), "the daemon outlives its mount")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, "unmount"])
def test_it_leaves_cleanly(how, model, serve):
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    daemon = serve(model)
    signal.signal(signal.SIGHUP, before)
    if how == "unmount":
        subprocess.run(["fusermount3", "-u", daemon.root], check=True)
    else:
        held = os.open(daemon.root / "tensors/w/f32", os.O_PATH)
        daemon.process.send_signal(how)
        daemon.process.wait(DEADLINE_SECONDS)
        os.close(held)
    assert daemon.process.wait(DEADLINE_SECONDS) == 0
    assert not is_mounted(daemon.root)
    assert daemon.log() == ""


@pytest.mark.parametrize("content", [b"not a model at all", b"GGUF\3\0\0\0\1\0"])
def test_a_bad_model_mounts_nothing(content, tmp_path, root):
    (tmp_path / "bad").write_bytes(content)
    (line,) = run(tmp_path / "bad", root, status=1).stderr.decode().splitlines()
    assert str(tmp_path / "bad") in line
    assert not is_mounted(root)


def test_a_daemon_keeps_no_descriptor_of_its_caller(model, root, tmp_path):
    lock = tmp_path / "lock"
    command = ["flock", lock, PROGRAM, "-o", "auto_unmount", model, root]
    subprocess.run(command, check=True, timeout=DEADLINE_SECONDS)
    assert read_f32(root / "tensors/w").tolist() == [1, 2, 3]
    subprocess.run(["flock", "--nonblock", lock, "true"], check=True)


@pytest.mark.unsanitized
def test_status_0_means_that_the_tree_answers(model, root):
    statuses = set()
    for mebibytes in (*range(8, 26), 512):
        command = ["prlimit", f"--as={mebibytes << 20}", PROGRAM, "-o", "threads=2", model, root]
        result = subprocess.run(command, capture_output=True, timeout=DEADLINE_SECONDS, check=False)
        statuses.add(result.returncode)
        assert is_mounted(root) == (result.returncode == 0), result.stderr
        if result.returncode == 0:
            assert (root / "tensors/w/shape").read_text() == "3\n"
            unmount(root)
        else:
            assert result.stderr
    assert statuses >= {0, 1}


@pytest.mark.parametrize("options", ["max_read=131072", "max_read=4096", "nosymfollow"])
def test_options_of_the_kernel(mount, tmp_path, options):
    tensor = ramp("w", 300_000)
    root = mount(write_gguf(tmp_path / "m.gguf", {}, [tensor]), options)
    assert (root / "tensors/w/f32").read_bytes() == bytes(tensor.data)


def test_io_uring_is_declined(model, mount):
    """Only libfuse 3.18 and later know the option."""
    assert read_f32(mount(model, "sloppy,io_uring") / "tensors/w").tolist() == [1, 2, 3]


def test_a_listing_measures_no_long_text(serve, tmp_path):
    """The kernel looks up only what the listing gave it no size for."""
    daemon = serve(write_gguf(tmp_path / "m", {"long": [0.1] * 5000, "short": [0.1]}), "debug")
    folder = daemon.root / "metadata"
    assert sorted(path.name for path in folder.iterdir()) == ["long.txt", "short.txt"]
    before = daemon.log().count("LOOKUP")
    assert (folder / "short.txt").stat().st_size == 4
    assert daemon.log().count("LOOKUP") == before
    assert (folder / "long.txt").stat().st_size == 4 * 5000
    assert daemon.log().count("LOOKUP") == before + 1
