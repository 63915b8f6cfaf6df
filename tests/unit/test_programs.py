"""Runs the cmocka programs that make builds from the C files of this folder."""

import re
import subprocess
from pathlib import Path

import pytest

from support.program import PROGRAM, ROOT

NAMES = sorted(source.stem for source in Path(__file__).parent.glob("test_*.c"))


@pytest.mark.parametrize("name", NAMES)
def test_program(name, record_property):
    program = PROGRAM.parent / "tests/unit" / name
    result = subprocess.run([program], cwd=ROOT, capture_output=True, check=False)
    output = (result.stdout + result.stderr).decode(errors="replace")
    assert result.returncode == 0, output
    cases = sum(map(int, re.findall(r"\[  PASSED  \] (\d+) test", output)))
    assert cases > 0, output
    record_property("cases", cases)
