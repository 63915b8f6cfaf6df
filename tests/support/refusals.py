"""Helpers to check that a header with huge sizes is refused without allocating them."""

import functools
import os
import subprocess
from pathlib import Path

from support.program import DEADLINE_SECONDS, PROGRAM

CAP_MIB = 256


def write_sparse(path: Path, start: bytes, file_bytes: int) -> Path:
    path.write_bytes(start)
    os.truncate(path, file_bytes)
    return path


@functools.cache
def is_sanitized() -> bool:
    return b"__asan_init" in PROGRAM.read_bytes()


def refusal_in_little_memory(model: Path) -> str:
    """The one line with which weightfs refuses a model when it has 256 MiB."""
    # AddressSanitizer cannot start under a cap on address space, but has a cap of its own.
    cap = [] if is_sanitized() else ["prlimit", f"--as={CAP_MIB << 20}"]
    result = subprocess.run(
        [*cap, PROGRAM, "ls", model],
        env=os.environ | {"ASAN_OPTIONS": f"max_allocation_size_mb={CAP_MIB}"},
        capture_output=True,
        timeout=DEADLINE_SECONDS,
        check=False,
    )
    assert result.returncode == 1, result
    (line,) = result.stderr.decode().splitlines()
    return line
