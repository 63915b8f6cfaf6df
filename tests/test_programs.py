"""Runs the cmocka programs that make builds from the files test_*.c."""

import re
import subprocess

import pytest

from support.program import PROGRAM, ROOT

NAMES = sorted(
    str(path.relative_to(ROOT).with_suffix("")) for path in ROOT.glob("tests/*/*/test_*.c")
)


@pytest.mark.parametrize("name", NAMES)
def test_program(name, record_property):
    program = PROGRAM.parent / name
    result = subprocess.run([program], cwd=ROOT, capture_output=True, check=False)
    output = (result.stdout + result.stderr).decode(errors="replace")
    assert result.returncode == 0, output
    cases = sum(map(int, re.findall(r"\[  PASSED  \] (\d+) test", output)))
    assert cases > 0, output
    record_property("cases", cases)
