"""`make install`, `make uninstall` and `make deb`, into folders of the tests' own."""

import re
import shutil

import gguf
import numpy as np
import pytest

from support.make import MODEL, SHARED_LIBRARY, make
from support.program import PROGRAM, ROOT, output_of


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
        f"{prefix}/include/weightfs.h",
        f"{prefix}/lib/libweightfs.so.0",
        f"{prefix}/lib/pkgconfig/weightfs.pc",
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
    assert list(tmp_path.glob("root/usr/lib/*/libweightfs.so.0"))


@pytest.mark.unsanitized
def test_the_program_is_hardened():
    description = output_of("readelf", "--wide", "--dynamic", "--segments", "--dyn-syms", PROGRAM)
    assert re.search(r"FLAGS_1.*NOW PIE", description)
    assert re.search(r"GNU_STACK.* RW ", description)
    assert "GNU_RELRO" in description
    assert "__stack_chk_fail" in description


@pytest.mark.unsanitized
def test_the_manual_s_c_example_compiles_against_the_installed_library(host):
    manual = (ROOT / "docs/reference/python.md").read_text()
    source, command = re.search(r"```c\n(.*?)```\s+```sh\n(.*?)\n", manual, re.DOTALL).groups()
    script = (
        f"cat >first.c <<'END'\n{source}END\n{command} -Wall -Wextra -Werror\n./first model.gguf"
    )
    printed = dict(map(str.split, host.run(script).splitlines()))
    tensors = gguf.GGUFReader(MODEL).tensors
    expected = {t.name: gguf.dequantize(t.data, t.tensor_type).flat[0] for t in tensors}
    assert {name: np.float32(value) for name, value in printed.items()} == expected


@pytest.mark.unsanitized
def test_the_library_exports_its_header_and_leaves_its_host_alone():
    header = (ROOT / "fs/library/weightfs.h").read_text()
    symbols = [line.split()[-2:] for line in output_of("nm", "-D", SHARED_LIBRARY).splitlines()]
    exported = {name for kind, name in symbols if kind not in "Uw"}
    assert exported == set(re.findall(r"\b(weightfs_\w+)\(", header))
    imported = {name.partition("@")[0] for kind, name in symbols if kind == "U"}
    rude = "exit _exit stdout stderr syslog signal sigaction setlocale setrlimit64 mallopt"
    assert not imported & {*rude.split(), "setenv", "chdir", "umask", "cJSON_InitHooks"}
    description = output_of("readelf", "--dynamic", SHARED_LIBRARY)
    assert "soname: [libweightfs.so.0]" in description and "fuse" not in description
