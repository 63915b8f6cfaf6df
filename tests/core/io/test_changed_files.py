"""What happens to a model's files while they are mounted."""

import os
import socket
import subprocess
import time

import numpy as np
import pytest
from safetensors.numpy import save

from support.gguf_files import Tensor, gguf_bytes, write_split
from support.program import DEADLINE_SECONDS, PROGRAM, cat, run, warnings_of
from support.torch_files import floats, tensor_of, write_older, write_zip
from support.tree import assert_same_bits, closing_with_eio, raises_eio, read_f32

# Too large for the page cache to be used, so every read reaches the daemon.
OLD = {"a": floats(64, 1024), "b": -floats(64, 1024)}
NEW = {name: values + 0.5 for name, values in OLD.items()}
LONG_AGO = (1_000_000_000, 1_000_000_000)


def as_gguf(path, tensors):
    path.write_bytes(gguf_bytes({"k": 1}, [Tensor.of(*pair) for pair in tensors.items()]))


def as_safetensors(path, tensors):
    path.write_bytes(save(tensors))


def as_pytorch(path, tensors, write=write_zip):
    """Stores the tensors transposed, so that bands of them stay in the daemon's cache."""
    bases = {name: values.T.copy() for name, values in tensors.items()}
    write(path, {name: tensor_of(base.T, base) for name, base in bases.items()})


def as_older_pytorch(path, tensors):
    as_pytorch(path, tensors, write_older)


def make_model(folder, write=as_gguf):
    """The file gets an old date, so that a change shows even with a coarse clock."""
    write(folder / "model", OLD)
    os.utime(folder / "model", LONG_AGO)
    return folder / "model"


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def assert_serves(root, tensors):
    for name, values in tensors.items():
        assert_same_bits(read_f32(root / "tensors" / name), values)


def assert_logged_once(daemon, path):
    [line] = [line for line in daemon.log().splitlines() if "warning" not in line]
    assert str(path) in line
    assert "changed" in line


def copy_over(path):
    """Overwrites the file with a copy of the same size and time, which differs in one value."""
    twin = path.with_name("twin")
    twin.write_bytes(path.read_bytes())
    overwrite(twin, twin.stat().st_size // 3, b"\xff" * 4)
    os.utime(twin, LONG_AGO)
    time.sleep(0.02)  # past a tick of the file system's clock
    subprocess.run(["cp", "-p", twin, path], check=True)


CHANGES = {
    "emptied": lambda path: os.truncate(path, 0),
    "shortened": lambda path: os.truncate(path, path.stat().st_size - 1),
    "extended": lambda path: overwrite(path, path.stat().st_size, b"more"),
    "patched": lambda path: overwrite(path, path.stat().st_size // 2, b"\xff" * 4),
    "touched": os.utime,
    "copied-over": copy_over,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("write", [as_gguf, as_safetensors, as_pytorch])
def test_changed_model_gives_eio_and_one_line(serve, tmp_path, write, change):
    model = make_model(tmp_path, write)
    daemon = serve(model)
    with closing_with_eio(daemon.root / "tensors/a/f32") as file:
        assert file.read(4096) == OLD["a"].tobytes()[:4096]
        change(model)
        for offset in (0, 4096, 200_000):  # read before; cached at most; never touched
            with raises_eio():
                os.pread(file.fileno(), 4096, offset)
    for path in ("tensors/a/f32", "tensors/b/raw", "views/npy/b.npy", "views/stats.tsv"):
        with raises_eio():
            (daemon.root / path).open("rb")
    assert sorted(path.name for path in (daemon.root / "tensors").iterdir()) == ["a", "b"]
    assert_logged_once(daemon, model)


@pytest.mark.parametrize("options", ["", "page_cache"])
def test_change_is_noticed_at_open_even_for_what_is_cached(serve, tmp_path, options):
    model = make_model(tmp_path)
    daemon = serve(model, options)
    paths = ["tensors/a/f32", "views/checksums.txt", "views/stats/a.txt", "metadata/k.txt"]
    for path in paths:
        assert (daemon.root / path).read_bytes()
    as_gguf(model, NEW)
    for path in paths:
        with raises_eio():
            (daemon.root / path).open("rb")
    assert_logged_once(daemon, model)


def test_remembered_rows_fail_on_an_open_file_too(mount, tmp_path):
    model = make_model(tmp_path)
    with closing_with_eio(mount(model) / "views/checksums.txt") as file:
        assert file.read()
        as_gguf(model, NEW)
        with raises_eio():
            os.pread(file.fileno(), 100, 0)


def test_eio_lasts_when_the_change_is_undone(mount, tmp_path):
    model = make_model(tmp_path)
    root = mount(model)
    as_gguf(model, NEW)
    with raises_eio():
        (root / "tensors/a/raw").open("rb")
    make_model(tmp_path)
    with raises_eio():
        (root / "tensors/a/raw").open("rb")


@pytest.mark.parametrize("write", [as_gguf, as_pytorch])
def test_reads_during_a_rewrite_are_old_or_fail(mount, tmp_path, write):
    model = make_model(tmp_path, write)
    write(tmp_path / "new", NEW)
    old = OLD["b"].tobytes()
    rewrite = ["dd", f"if={tmp_path / 'new'}", f"of={model}", "conv=notrunc", "status=none"]
    with closing_with_eio(mount(model, "cache=64K") / "tensors/b/f32") as file:
        assert file.read() == old
        with subprocess.Popen(rewrite), raises_eio():
            while True:
                assert os.pread(file.fileno(), len(old), 0) == old


def test_mapping_of_a_truncated_model_does_not_hurt_the_daemon(serve, tmp_path):
    model = make_model(tmp_path)
    daemon = serve(model)
    values = np.memmap(daemon.root / "tensors/b/f32", np.uint8, "r")
    os.truncate(model, 0)
    # The kernel touches the pages for us, so that this process gets an error and no SIGBUS.
    with (tmp_path / "copy").open("wb", buffering=0) as copy, pytest.raises(OSError, match="Bad"):
        copy.write(values)
    assert_logged_once(daemon, model)


def replace_by_rename(model):
    as_gguf(model.with_name("new"), NEW)
    model.with_name("new").replace(model)


HARMLESS = {
    "renamed": lambda model: model.rename(model.with_name("other")),
    "deleted": lambda model: model.unlink(),
    "replaced": replace_by_rename,
    "linked": lambda model: model.with_name("link").hardlink_to(model),
    "chmod": lambda model: model.chmod(0o400),
}


@pytest.mark.parametrize("change", HARMLESS.values(), ids=HARMLESS)
def test_old_content_outlives_its_name(serve, tmp_path, change):
    model = make_model(tmp_path)
    daemon = serve(model)
    change(model)
    assert_serves(daemon.root, OLD)
    assert daemon.log() == ""


@pytest.mark.parametrize("change", [copy_over, *HARMLESS.values()], ids=["copied-over", *HARMLESS])
def test_without_inotify_the_ctime_tells(tmp_path, change):
    """Only a mount watches its files. This command waits for its pipe while the file changes."""
    model = tmp_path / "model"
    values = floats(2048, 1024)
    as_gguf(model, {"a": values})
    os.utime(model, LONG_AGO)
    command = [PROGRAM, "cat", "-o", "threads=1", model, *["tensors/a/raw"] * 2]
    with subprocess.Popen(
        command, bufsize=0, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as reader:
        first = reader.stdout.read(1)
        time.sleep(0.02)  # past a tick of the file system's clock
        change(model)
        rest, errors = reader.communicate(timeout=DEADLINE_SECONDS)
    assert (2 * values.tobytes()).startswith(first + rest)
    assert reader.returncode == (b"has changed" in errors) == (change is copy_over)


def start_download(folder, write):
    """Returns a model that lacks the end of its second tensor, and the missing bytes."""
    model = make_model(folder, write)
    missing = model.read_bytes()[-100_000:]
    os.truncate(model, model.stat().st_size - len(missing))
    os.utime(model, LONG_AGO)
    return model, missing


@pytest.mark.parametrize("write", [as_gguf, as_safetensors, as_older_pytorch])
def test_short_download_may_grow(serve, tmp_path, write):
    model, missing = start_download(tmp_path, write)
    daemon = serve(model)
    for piece in (missing[:1], missing[1:50_000], missing[50_000:]):
        with model.open("ab") as file:
            file.write(piece)
        assert_serves(daemon.root, {"a": OLD["a"]})
    with raises_eio():
        (daemon.root / "tensors/b/f32").open("rb")
    assert "changed" not in daemon.log()
    assert_serves(serve(model).root, OLD)


def patch_and_extend(model):
    CHANGES["patched"](model)
    CHANGES["extended"](model)


NOT_GROWTH = {name: CHANGES[name] for name in ("shortened", "patched", "copied-over")}
NOT_GROWTH |= {"another": lambda model: as_gguf(model, NEW), "both": patch_and_extend}


@pytest.mark.parametrize("change", NOT_GROWTH.values(), ids=NOT_GROWTH)
def test_short_download_may_only_grow(serve, tmp_path, change):
    model, _ = start_download(tmp_path, as_gguf)
    daemon = serve(model)
    change(model)
    with raises_eio():
        (daemon.root / "tensors/a/f32").open("rb")
    assert_logged_once(daemon, model)


def test_a_write_anywhere_in_a_large_short_file_is_noticed(serve, tmp_path):
    model = tmp_path / "model"
    as_gguf(model, {"a": floats(2048, 1024), "b": floats(1024)})
    os.truncate(model, model.stat().st_size - 100)
    os.utime(model, LONG_AGO)
    daemon = serve(model)
    overwrite(model, 50_000, b"\xff" * 4)  # between two of the samples that are hashed
    with raises_eio():
        (daemon.root / "tensors/a/f32").open("rb")


@pytest.mark.parametrize("was_read", [False, True])
@pytest.mark.parametrize(
    "reserve", [os.ftruncate, lambda fd, size: os.posix_fallocate(fd, 0, size)]
)
@pytest.mark.parametrize("write", [as_gguf, as_safetensors])
def test_a_preallocated_download_is_a_warning(tmp_path, write, reserve, was_read):
    whole = make_model(tmp_path, write).read_bytes()
    model = tmp_path / "download"
    with model.open("wb", buffering=0) as file:
        reserve(file.fileno(), len(whole))
        file.write(whole[: len(whole) // 4])
        if was_read:  # its zeros are then in the page cache
            model.read_bytes()
        [warning] = warnings_of(model).splitlines()
        assert "holes" in warning
        assert warning.endswith("a, b")
        file.write(whole[len(whole) // 4 :])
        assert cat(model, "warnings.txt") == b""


@pytest.mark.parametrize("name", ["model", "model.incomplete"])
@pytest.mark.parametrize("write", [as_gguf, as_safetensors, as_older_pytorch])
def test_the_holes_of_a_marked_download_are_not_read(tmp_path, write, name):
    whole = make_model(tmp_path, write).read_bytes()
    model = tmp_path / name
    model.write_bytes(whole[:-100_000])
    os.truncate(model, len(whole))
    (tmp_path / "model.aria2").touch()
    assert "the download is not complete, so these tensors cannot be read: b" in warnings_of(model)
    assert cat(model, "tensors/a/f32") == OLD["a"].tobytes()
    run("cat", model, "tensors/b/f32", status=1)
    assert b"safetensors" not in run("ls", model, "views").stdout


def test_changed_part_ends_a_split_model(serve, tmp_path):
    parts = write_split(tmp_path / "m", {}, [[Tensor.of(*pair)] for pair in OLD.items()])
    daemon = serve(parts[0])
    assert_serves(daemon.root, OLD)
    os.truncate(parts[1], 1000)
    for name in ("b", "a"):
        with raises_eio():
            (daemon.root / "tensors" / name / "f32").open("rb")
    assert_logged_once(daemon, parts[1])


# In a mount namespace of its own, where /dev holds only what FUSE needs and the test's socket.
WITH_OWN_SYSLOG = """
    set -e
    touch dev/null dev/fuse
    mount --bind /dev/null dev/null
    mount --bind /dev/fuse dev/fuse
    mount --rbind dev /dev
    "$0" ./model mount
    trap 'umount mount' EXIT
    : >model
    for attempt in 1 2 3; do cat mount/tensors/a/f32 2>/dev/null && exit 1; done
    exit 0
"""


def test_daemon_logs_to_syslog(fuse, tmp_path, monkeypatch):
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("needs a mount namespace")
    model = make_model(tmp_path)
    for name in ("dev", "mount"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as log:
        log.bind("dev/log")
        command = [*unshare, "sh", "-c", WITH_OWN_SYSLOG, PROGRAM]
        result = subprocess.run(command, capture_output=True, timeout=DEADLINE_SECONDS, check=False)
        assert (result.returncode, result.stderr) == (0, b"")
        line = log.recv(4096, socket.MSG_DONTWAIT).decode()
        with pytest.raises(BlockingIOError):
            log.recv(4096, socket.MSG_DONTWAIT)
    assert line.startswith("<27>")  # daemon.err
    assert f"{model}: the file has changed" in line.partition("weightfs[")[2]
