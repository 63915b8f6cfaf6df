"""Running the project's Makefile on the program under test, which it must not build again."""

import os
import shlex
import subprocess

from support.program import PROGRAM, ROOT

MODEL = ROOT / "docs/demo/base.gguf"
# A make passes its variables to those that it starts, but not --old-file.
SHARED_LIBRARY = PROGRAM.with_name("libweightfs.so.0")
SPARING = ["make", f"--old-file={PROGRAM}", f"--old-file={SHARED_LIBRARY}"]
MAKE = [*SPARING, "-s", "-C", str(ROOT), f"MAKE={shlex.join(SPARING)}"]
MAKE += [f"PROGRAM={PROGRAM}", f"SHARED_LIBRARY={SHARED_LIBRARY}"]


def make(*arguments: str, status: int = 0) -> str:
    """Gives all the output. No variable of the make that runs the tests reaches this one."""
    built = PROGRAM.stat().st_mtime_ns
    result = subprocess.run(
        [*MAKE, *arguments],
        env={"PATH": os.environ["PATH"]},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert result.returncode == status, result.stdout
    assert PROGRAM.stat().st_mtime_ns == built, "the program under test was replaced"
    return result.stdout
