"""Running weightfs: as a command, and as a daemon on a real mount."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("WEIGHTFS", ROOT / "build/weightfs")).resolve()
DEADLINE_SECONDS = 60


def run(*arguments: object, status: int = 0) -> subprocess.CompletedProcess[bytes]:
    """Runs a command of weightfs and checks its exit status."""
    command = [str(PROGRAM), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, timeout=DEADLINE_SECONDS, check=False)
    assert result.returncode == status, f"{command}: {result.returncode}, {result.stderr!r}"
    assert b"Sanitizer" not in result.stderr, result.stderr
    assert b"runtime error" not in result.stderr, result.stderr
    return result


def cat(model: Path, path: str, *arguments: object) -> bytes:
    """One file of the model's tree, with no mount."""
    return run("cat", *arguments, model, path).stdout


def tensor_names(model: Path, *arguments: object) -> list[str]:
    return run("ls", *arguments, model, "tensors").stdout.decode().splitlines()


def keys_of(model: Path, *arguments: object) -> dict[str, Any]:
    return json.loads(cat(model, "metadata.json", *arguments))


def warnings_of(model: Path, *arguments: object) -> str:
    return cat(model, "warnings.txt", *arguments).decode()


def refusal(model: Path, *arguments: object) -> str:
    """The one line with which weightfs refuses a model."""
    result = run("ls", *arguments, model, status=1)
    lines = result.stderr.decode().splitlines()
    assert len(lines) == 1, lines
    assert not result.stdout
    return lines[0]


def output_of(*command: object) -> str:
    """Runs another program, which must succeed."""
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr[-2000:]
    return result.stdout.decode()


def wait_until(condition: Callable[[], object], failure: str = "the wait timed out") -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, failure
        time.sleep(0.002)


def preloading(shim: str, **variables: object) -> list[object]:
    """Returns a `program` for `mounted` that preloads a shim, with these variables set."""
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
    """Unmounts lazily, because a failed test may still hold a file or a mapping."""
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
    """Serves `model` on `root` in the foreground, and checks that the daemon exits cleanly."""
    root.mkdir(exist_ok=True)
    command = [*map(str, program), *(["-o", options] if options else []), str(model), str(root)]
    with tempfile.TemporaryFile() as stderr, subprocess.Popen(command, stderr=stderr) as process:
        daemon = Daemon(root, process, stderr)
        try:
            wait_until(lambda: is_mounted(root) or process.poll() is not None, "no mount appeared")
            assert process.poll() is None, f"the daemon ended: {daemon.log()}"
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
