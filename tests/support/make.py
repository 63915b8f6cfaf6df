"""Running the project's Makefile on the program under test, which it must not build again."""

import os
import subprocess

from support.program import PROGRAM, ROOT

MODEL = ROOT / "docs/demo/base.gguf"
MAKE = ["make", "-s", "-C", str(ROOT), f"PROGRAM={PROGRAM}", f"--old-file={PROGRAM}"]


def make(*arguments: str, status: int = 0) -> str:
    """Gives all the output. No variable of the make that runs the tests reaches this one."""
    result = subprocess.run(
        [*MAKE, *arguments],
        env={"PATH": os.environ["PATH"]},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert result.returncode == status, result.stdout
    return result.stdout
