import itertools
import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.host import can_make_host, private_host
from support.program import mounted


def skip_outside_ci(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def fuse():
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        skip_outside_ci("mounting needs read and write access to /dev/fuse")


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
