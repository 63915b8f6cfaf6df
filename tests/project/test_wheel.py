"""The wheel, for an ordinary user on a machine that has none of weightfs's libraries."""

import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from support.guides import GUIDES, steps_of
from support.host import OWNER
from support.libggml import TOOLS
from support.make import make
from support.program import ROOT

pytestmark = pytest.mark.unsanitized

STRIP_THE_HOST = """
cp -r {wheels} wheels; cp {demo}/tuned.gguf .; chmod -R a+rX .
chmod 0 /dev/fuse
rm /usr/local/bin/weightfs /usr/local/lib/libweightfs*
rm /usr/lib/*/libfuse3.so* /usr/lib/*/libcjson.so*
rm /usr/lib/*/libxxhash.so* /usr/lib/*/libpcre2-8.so*
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if not Path("/usr/share/common-licenses").exists():
        pytest.skip("the wheel takes its licences from Debian's packages")
    folder = tmp_path_factory.mktemp("wheel")
    make("wheel-package", f"WHEEL_DIR={folder}", f"TOOLS={TOOLS}", f"PYTHON={sys.executable}")
    (path,) = folder.glob("weightfs-*-py3-none-manylinux*.whl")
    return path


def test_each_bundled_library_has_its_licence(wheel):
    names = "\n".join(zipfile.ZipFile(wheel).namelist())
    bundled = re.findall(r"^weightfs\.libs/(lib[a-z]+\d?)", names, re.MULTILINE)
    assert sorted(bundled) == ["libcjson", "libfuse3", "libpcre2", "libxxhash"]
    assert all(f"weightfs/licenses/{name}\n" in names for name in bundled)
    assert "weightfs/py.typed" in names


def test_it_works_with_no_system_library_and_mounts_with_fuse(wheel, host, tmp_path):
    wheels = shutil.copytree(TOOLS / "wheels", tmp_path / "wheels")
    shutil.copy(wheel, wheels)
    host.run(STRIP_THE_HOST.format(wheels=wheels, demo=ROOT / "docs/demo"))
    host.run("/usr/bin/python3 -m venv --without-pip venv", OWNER)
    pip = f"{sys.executable} -m pip --python venv/bin/python"
    host.run(f"{pip} install --quiet --no-compile --no-index --find-links wheels weightfs")

    def run(script, status=0):
        return host.run(f"PATH=$PWD/venv/bin:$PATH\n{script}", OWNER, status)

    assert "format: gguf" in run("weightfs info model.gguf")
    assert "rel_l2" in run("weightfs diff model.gguf tuned.gguf", status=1)
    run("weightfs cp model.gguf views/model.gguf copy.gguf; weightfs diff model.gguf copy.gguf")
    example = steps_of(GUIDES / "python.md").of("weightfs.open").text
    assert "name\\tmin\\tmax" in run(f"python - <<'END'\n{example}END")

    assert "/dev/fuse" in run("weightfs model.gguf mnt", status=1)
    host.run("chmod 666 /dev/fuse")
    script = (
        'weightfs model.gguf mnt; read -r line <mnt/summary.txt; fusermount3 -u mnt; echo "$line"'
    )
    assert run(script) == "format: gguf\n"
