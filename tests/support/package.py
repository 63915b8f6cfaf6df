"""The Python package that make has built beside the program."""

import importlib
import os
import subprocess
import sys

from support.program import DEADLINE_SECONDS, PROGRAM

FOLDER = PROGRAM.parent / "python"
ENVIRONMENT = {"PYTHONPATH": str(FOLDER)}


def load():
    """It is imported late, since a sanitized library cannot be loaded into Python."""
    if str(FOLDER) not in sys.path:
        sys.path.insert(0, str(FOLDER))
    return importlib.import_module("weightfs")


def run_script(script, *arguments):
    """Runs it in a new Python with numpy and weightfs imported, and returns its output."""
    header = "import os, sys, numpy as np, weightfs\n"
    result = subprocess.run(
        [sys.executable, "-W", "error", "-c", header + script, *arguments],
        env=os.environ | ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
        check=False,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout
