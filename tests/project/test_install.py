"""`make install`, `make uninstall` and `make deb`, into folders of the tests' own."""

import re
import shutil

import pytest

from support.make import MODEL, make
from support.program import PROGRAM, output_of


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.mark.parametrize(
    ("prefix", "helpers"), [("usr/local", "sbin"), ("usr", "usr/sbin"), ("opt/a b", "opt/a b/sbin")]
)
def test_uninstall_removes_what_install_stages(prefix, helpers, tmp_path):
    stage = tmp_path / "staging area"
    settings = f"DESTDIR={stage}", f"PREFIX=/{prefix}"
    make("install", *settings)
    assert files_in(stage) >= {
        f"{prefix}/bin/weightfs",
        f"{helpers}/mount.weightfs",
        f"{helpers}/mount.fuse.weightfs",
        f"{prefix}/share/man/man1/weightfs.1",
        f"{prefix}/share/man/man8/mount.weightfs.8",
        f"{prefix}/share/bash-completion/completions/weightfs",
        f"{prefix}/share/zsh/site-functions/_weightfs",
        f"{prefix}/share/doc/weightfs/fstab.example",
    }
    assert f"'/{prefix}/bin/weightfs'" in (stage / helpers / "mount.weightfs").read_text()
    make("uninstall", *settings)
    assert not files_in(stage)


@pytest.mark.unsanitized
def test_the_package_works_and_names_its_libraries(tmp_path):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("this system has no dpkg-shlibdeps")
    if "PATH)" in output_of("readelf", "--dynamic", PROGRAM):
        pytest.skip("the program uses libraries that no package provides")
    make("package", f"DEB_DIR={tmp_path}")
    (package,) = tmp_path.glob("weightfs_*.deb")
    depends = output_of("dpkg-deb", "--field", package, "Depends")
    for name in "libc6", "libfuse3-", "libcjson1", "zlib1g", ", fuse3":
        assert name in depends
    output_of("dpkg-deb", "--extract", package, tmp_path / "root")
    summary = output_of(tmp_path / "root/usr/bin/weightfs", "cat", MODEL, "summary.txt")
    assert "format: gguf" in summary


@pytest.mark.unsanitized
def test_the_program_is_hardened():
    description = output_of("readelf", "--wide", "--dynamic", "--segments", "--dyn-syms", PROGRAM)
    assert re.search(r"FLAGS_1.*NOW PIE", description)
    assert re.search(r"GNU_STACK.* RW ", description)
    assert "GNU_RELRO" in description
    assert "__stack_chk_fail" in description
