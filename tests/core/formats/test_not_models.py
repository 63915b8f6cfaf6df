"""What is not a model is refused with one line that says what it is."""

import bz2
import gzip
import io
import lzma
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from support.program import PROGRAM, is_mounted, refusal, run

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


def tar_archive():
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(tarfile.TarInfo("model.bin"))
    return archive.getvalue()


CASES = {
    "lfs": (LFS_POINTER, "Git LFS pointer", "git lfs pull"),
    "lfs with CRLF": (LFS_POINTER.replace(b"\n", b"\r\n"), "Git LFS pointer"),
    "html": (b"<!DOCTYPE html>\n<html></html>", "HTML page", "download failed"),
    "indented html": (b"\xef\xbb\xbf\r\n  <html lang=en>", "HTML page", "download failed"),
    "xml": (b'<?xml version="1.0"?><Error>AccessDenied</Error>', "XML", "download failed"),
    "json error": (b'{"error":"Repository not found"}', "JSON error", "download failed"),
    "other json": (b'{"data":{"message": "denied"}}', "JSON", "download failed"),
    "broken json": (b'{"weight_map": {"a": "model-0', "JSON is truncated"),
    "entry not found": (b"Entry not found", "Entry not found", "download failed"),
    "gated": (b"Access to model a/b is restricted.", "gated", "download failed"),
    "redirection": (b"Found. Redirecting to /elsewhere", "curl -L"),
    "empty": (b"", "empty file", "download failed"),
    "preallocated": (bytes(4096), "zeros"),
    "gzip": (gzip.compress(b"GGUF"), "gzip"),
    "bzip2": (bz2.compress(b"GGUF"), "bzip2"),
    "xz": (lzma.compress(b"GGUF"), "xz file"),
    "zstd": (bytes.fromhex("28b52ffd04582100004747554612345678"), "zstd"),
    "tar": (tar_archive(), "tar archive"),
    "saved-model": (b"\x08\x01\x12\x02\x0a\x00", "saved_model.pb"),
    "hdf5": (b"\x89HDF\r\n\x1a\n" + bytes(64), "HDF5"),
    "anything else": (b"hello, world\n", "magic is 68 65 6c 6c"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_file_is_named_for_what_it_is(tmp_path, case):
    content, *phrases = CASES[case]
    path = tmp_path / "model.safetensors"
    path.write_bytes(content)
    _, cause = refusal(path).split(f"{path}: ")
    assert [phrase for phrase in phrases if phrase not in cause] == []


def test_a_clone_without_lfs_is_named_from_its_folder(tmp_path):
    for name in ("m-Q4_0.gguf", "m-Q8_0.gguf"):
        (tmp_path / name).write_bytes(LFS_POINTER)
    assert "git lfs pull" in refusal(tmp_path)


def test_special_files_are_refused_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "model.safetensors")
    assert "is a pipe" in refusal(tmp_path / "model.safetensors")
    assert "is a pipe" in refusal(tmp_path)
    assert "is a device" in refusal(Path("/dev/null"))


def test_a_file_that_may_not_be_read(tmp_path):
    path = tmp_path / "model.safetensors"
    path.touch(mode=0)
    as_anyone = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    result = subprocess.run([*as_anyone, PROGRAM, "ls", path], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.endswith(f"{path}: cannot be read: Permission denied\n")


def test_a_missing_file_and_a_dangling_link(tmp_path):
    (tmp_path / "model.safetensors").symlink_to("blob")
    for path in (tmp_path / "absent", tmp_path / "model.safetensors", tmp_path):
        assert "No such file" in refusal(path)


def test_a_folder_without_a_model_names_its_subfolders(tmp_path):
    (tmp_path / "Q4_K_M").mkdir()
    (tmp_path / "README.md").write_text("text")
    assert refusal(tmp_path).endswith("no model file is in this folder; its subfolders are Q4_K_M")


def test_nothing_is_mounted(tmp_path):
    (tmp_path / "model").write_bytes(LFS_POINTER)
    (tmp_path / "point").mkdir()
    result = run(tmp_path / "model", tmp_path / "point", status=1)
    assert result.stderr.count(b"\n") == 1
    assert not is_mounted(tmp_path / "point")
