"""The dependency installer, on a pretend system whose PATH holds only what a test puts there."""

import shutil
import subprocess

import pytest

from support.make import make
from support.program import ROOT


class System:
    def __init__(self, folder):
        self.folder = folder
        self.calls = folder / "calls"
        self.calls.touch()
        for name in "cat", "env", "grep", "ln":
            (folder / name).symlink_to(shutil.which(name))
        self.provide("id", "echo 0")

    def provide(self, name, script=":"):
        (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / name).chmod(0o755)

    def provide_apt(self):
        """Its only package is fuse3."""
        record = f'echo "$*" >>{self.calls}; echo "(apt-get runs)" >&2'
        install = f'case "$*" in *install*fuse3) ln -s id {self.folder}/fusermount3; esac'
        self.provide("apt-get", f"{record}; {install}")

    def run(self, *arguments, status=0):
        command = [ROOT / "mount-helpers/install-dependencies", *arguments]
        environment = {"PATH": str(self.folder)}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stderr


@pytest.fixture
def system(tmp_path):
    return System(tmp_path)


def test_says_first_what_it_installs_and_then_has_nothing_to_do(system):
    system.provide_apt()
    assert system.run("run").splitlines()[0] == "weightfs: installing with apt-get: fuse3"
    calls = system.calls.read_text()
    assert system.run("run") == ""
    assert system.calls.read_text() == calls


def test_a_user_goes_through_sudo(system):
    system.provide_apt()
    system.provide("id", "echo 1000")
    assert "so is sudo" in system.run("run", status=1)
    system.provide("sudo", 'echo "(sudo runs)" >&2; exec "$@"')
    assert system.run("run").splitlines()[1:] == ["(sudo runs)", "(apt-get runs)"] * 2


def test_other_systems_get_the_names_of_their_packages(system):
    message = system.run("build", "run", status=1)
    assert "dnf install gcc glibc-devel pkgconf-pkg-config fuse3-devel cjson-devel" in message
    assert "pacman -S gcc glibc pkgconf fuse3 cjson xxhash pcre2 zlib curl\n" in message


def test_checking_installs_nothing(system):
    system.provide_apt()
    assert "apt-get install fuse3\n" in system.run("--check", "run", status=1)
    assert system.calls.read_text() == ""


def test_an_installation_that_does_not_help_is_a_failure(system):
    system.provide_apt()
    assert "installed, yet not found" in system.run("clang", status=1)


def test_an_unknown_group_is_wrong_usage(system):
    assert "biuld" in system.run("biuld", status=2)


def test_plain_make_names_what_is_missing_and_compiles_nothing(tmp_path):
    output = make(f"BUILD={tmp_path}", "PKG_CONFIG=false", f"{tmp_path}/libweightfs.a", status=2)
    assert "apt-get install pkg-config libfuse3-dev libcjson-dev" in output
    assert not list(tmp_path.iterdir())
