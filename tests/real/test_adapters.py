"""A merged model gives the outputs of the one that PEFT has adapted. See sweep_adapters.py."""

import json
import os
import subprocess
import sys

import pytest

from real.peft_cases import CASES
from support.program import ROOT


@pytest.fixture(scope="module")
def sweeper():
    """PEFT needs a process without the quantizers, and takes long to start."""
    scripts = [ROOT / "tests/support/without_quantizers.py", ROOT / "tests/real/sweep_adapters.py"]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "HF_HUB_OFFLINE": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *scripts], env=environment, text=True, **pipes) as child:
        yield child


@pytest.mark.parametrize("name", CASES)
def test_outputs(sweeper, name, tmp_path):
    print(json.dumps([name, str(tmp_path)]), file=sweeper.stdin, flush=True)
    fault = json.loads(sweeper.stdout.readline())
    assert fault is None, fault
