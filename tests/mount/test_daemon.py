"""Starting and stopping."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.gguf_files import ramp, write_gguf
from support.program import DEADLINE_SECONDS, PROGRAM, is_mounted, run, unmount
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
    deadline = time.monotonic() + DEADLINE_SECONDS
    while is_open_anywhere(model):
        assert time.monotonic() < deadline, "the daemon outlives its mount"
        time.sleep(0.01)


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
