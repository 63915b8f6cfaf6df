"""Running weightfs: as a command, and as a daemon on a real mount."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("WEIGHTFS", ROOT / "build/weightfs")).resolve()
DEADLINE_SECONDS = 60


def run(*arguments: object, status: int = 0) -> subprocess.CompletedProcess[bytes]:
    """Runs a command of weightfs and insists on its exit status."""
    command = [str(PROGRAM), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, timeout=DEADLINE_SECONDS, check=False)
    assert result.returncode == status, f"{command}: {result.returncode}, {result.stderr!r}"
    assert b"Sanitizer" not in result.stderr, result.stderr
    assert b"runtime error" not in result.stderr, result.stderr
    return result


def cat(model: Path, path: str, *arguments: object) -> bytes:
    """One file of the model's tree, with no mount."""
    return run("cat", *arguments, model, path).stdout


def refusal(model: Path, *arguments: object) -> str:
    """The one line with which weightfs refuses a model."""
    result = run("ls", *arguments, model, status=1)
    lines = result.stderr.decode().splitlines()
    assert len(lines) == 1, lines
    assert not result.stdout
    return lines[0]


def preloading(shim: str, **variables: object) -> list[object]:
    """A `program` for `mounted`, with a library of tests/shims and its environment."""
    variables["LD_PRELOAD"] = PROGRAM.parent / f"tests/shims/{shim}.so"
    variables["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    return ["env", *(f"{name}={value}" for name, value in variables.items()), PROGRAM, "-f"]


def is_mounted(path: Path) -> bool:
    """Asks the kernel's table, so that a dead or stuck daemon cannot hide its mount."""
    escaped = os.fsencode(path)
    for character in b"\\ \t\n":
        escaped = escaped.replace(bytes([character]), b"\\%03o" % character)
    table = Path("/proc/self/mounts").read_bytes()
    return any(line.split(b" ")[1] == escaped for line in table.splitlines())


def unmount(path: Path) -> None:
    """Lazily, because a failed test may still hold a file or a mapping."""
    subprocess.run(["fusermount3", "-uqz", path], check=False)


@dataclass
class Daemon:
    root: Path
    process: subprocess.Popen[bytes]
    stderr: IO[bytes]

    def log(self) -> str:
        """What it has written to standard error so far."""
        return os.pread(self.stderr.fileno(), 1 << 24, 0).decode(errors="replace")


@contextmanager
def mounted(
    model: Path, root: Path, options: str = "", program: Sequence[object] = (PROGRAM, "-f")
) -> Iterator[Daemon]:
    """Serves `model` on `root` in the foreground, and insists that the daemon leaves cleanly."""
    root.mkdir(exist_ok=True)
    command = [*map(str, program), *(["-o", options] if options else []), str(model), str(root)]
    with tempfile.TemporaryFile() as stderr, subprocess.Popen(command, stderr=stderr) as process:
        daemon = Daemon(root, process, stderr)
        try:
            deadline = time.monotonic() + DEADLINE_SECONDS
            while not is_mounted(root):
                assert process.poll() is None, f"the daemon ended: {daemon.log()}"
                assert time.monotonic() < deadline, "the mount did not appear"
                time.sleep(0.002)
            root.stat()  # answered once the daemon is serving
            yield daemon
        finally:
            process.terminate()
            try:
                process.wait(DEADLINE_SECONDS)
            finally:
                process.kill()
                if is_mounted(root):
                    unmount(root)
        assert process.returncode == 0, f"status {process.returncode}: {daemon.log()}"
