"""What /proc says about a process."""

import re
from pathlib import Path

from support.program import Daemon


def proc_field(pid: int, file: str, field: str) -> str:
    text = Path(f"/proc/{pid}/{file}").read_text()
    return re.search(rf"^{field}:\s*(\S+)", text, re.M)[1]


def bytes_read(daemon: Daemon) -> int:
    return int(proc_field(daemon.process.pid, "io", "rchar"))


def read_calls(pid: int) -> int:
    """Includes the calls of its threads, and of the children that it has reaped."""
    return int(proc_field(pid, "io", "syscr"))
