import itertools
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.host import can_make_host, private_host
from support.hub import Hub
from support.program import mounted
from support.remote import write_models
from support.server import Server, isolate


def skip_outside_ci(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def fuse():
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        skip_outside_ci("mounting needs read and write access to /dev/fuse")


@pytest.fixture(scope="session")
def chromedriver():
    return shutil.which("chromedriver") or skip_outside_ci("the page's tests need chromedriver")


@pytest.fixture(scope="session")
def samples():
    """The folder of public sample files, with ggml/ and safetensors/ in it."""
    folder = os.environ.get("WEIGHTFS_SAMPLES")
    if not folder:
        skip_outside_ci("WEIGHTFS_SAMPLES names no folder of sample files")
    return Path(folder)


@pytest.fixture
def serve(fuse, tmp_path_factory):
    """serve(model, options) starts a daemon that lasts until the test ends."""
    folder = tmp_path_factory.mktemp("mounts")
    numbers = itertools.count()
    with ExitStack() as daemons:
        yield lambda model, options="": daemons.enter_context(
            mounted(model, folder / str(next(numbers)), options)
        )


@pytest.fixture
def mount(serve):
    """mount(model, options) returns the root of the mounted tree."""
    return lambda model, options="": serve(model, options).root


@pytest.fixture(scope="module")
def installed(fuse):
    if not can_make_host():
        skip_outside_ci("making namespaces and acting as other users needs root")
    with private_host() as host:
        yield host


@pytest.fixture
def host(installed):
    return installed.workplace()


@pytest.fixture
def home(monkeypatch, tmp_path_factory):
    """An empty home folder, with no credentials and no real service in reach."""
    folder = tmp_path_factory.mktemp("home")
    isolate(monkeypatch, folder)
    return folder


@pytest.fixture
def web(home, tmp_path):
    """A web server over tmp_path."""
    with Server(tmp_path) as server:
        yield server


@pytest.fixture
def hub(home, tmp_path, monkeypatch):
    """The hub that hf:// leads to, over tmp_path."""
    with Hub(tmp_path) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server


@pytest.fixture(scope="session")
def each_format(tmp_path_factory):
    """A folder with the MODELS of support/remote.py."""
    folder = tmp_path_factory.mktemp("formats")
    write_models(folder)
    return folder
