"""`compare.py OTHER [TEXT]` prints how the output of this build differs from that of OTHER.

It mounts each sample and fixture with both, compares every name, size and byte, and compares the
output of `info` and `diff`. The exit status is 1 if anything differs.
"""

import difflib
import itertools
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from support import adapter_cases, quantized, remote
from support.program import PROGRAM, ROOT, mounted

FIXTURES = ROOT / "tests/fixtures"
SAMPLES = Path(os.environ["WEIGHTFS_SAMPLES"])
FLAGS = [[], ["--names", "hf"], ["-o", "stored"]]
SHOWN_FILES = 5
SHOWN_LINES = 6


def models(scratch):
    remote.write_models(scratch)
    yield from (scratch / name for name in remote.MODELS)
    yield from (quantized.load(case).write(scratch / case) for case in quantized.CASES)
    patterns = {
        ROOT / "docs/demo": ["*.gguf"],
        FIXTURES: ["legacy/*.bin", "pytorch/**/*.pt*", "pytorch/*/*.jit", "pytorch/sharded"],
        FIXTURES / "folders": ["*/", "*/*.index.json"],
        SAMPLES: ["*/*.*", "onnx/*/", "pairs/*/*"],
    }
    for folder, globs in patterns.items():
        found = (path for glob in globs for path in sorted(folder.glob(glob)))
        yield from (path for path in found if path.suffix != ".md")


def adapted(scratch):
    """Pairs of a base and an adapter."""
    for write in adapter_cases.CASES:
        (folder := scratch / write.__name__).mkdir()
        write(folder)
        yield folder / "base", folder / "adapter"
    for base in sorted(FIXTURES.glob("lora/*/base.safetensors")):
        others = sorted(base.parent.iterdir())
        yield from ((base, path) for path in others if path.stem not in ("base", "merged"))
    for adapter in sorted(SAMPLES.glob("pairs/*/*ora*")):
        yield from ((adapter.with_name(base), adapter) for base in ("hf", "model.gguf"))


def related(scratch):
    """Pairs of models that are worth comparing."""
    yield ROOT / "docs/demo/base.gguf", ROOT / "docs/demo/tuned.gguf"
    yield from ((path.with_name("hf"), path) for path in sorted(SAMPLES.glob("pairs/*/model*")))
    yield from itertools.pairwise(scratch / case for case in quantized.CASES)
    yield from itertools.pairwise(sorted(FIXTURES.glob("legacy/*.bin")))
    yield from itertools.pairwise(sorted(FIXTURES.glob("pytorch/*.pt")))


def cases(scratch):
    """Command lines. `info` also compares the whole tree."""
    for model, flags in itertools.product(models(scratch), FLAGS):
        yield ["info", *flags, model]
    for (base, adapter), flags in itertools.product(adapted(scratch), FLAGS[:2]):
        yield ["info", *flags, "--lora", adapter, base]
        yield ["diff", "--tsv", *flags, base, adapter]
    for a, b in related(scratch):
        yield ["info", "--minus", a, b]
        yield from (["diff", *flags, a, b] for flags in (["--tsv"], ["--all"], ["-o", "stored"]))


def read_tree(folder, prefix=""):
    """Yields a name and the bytes of each file, of its size, and of each folder's listing."""
    try:
        if folder.is_dir():
            entries = list(folder.iterdir())
            yield f"{prefix}/", "\n".join(entry.name for entry in entries).encode()
            for entry in entries:
                yield from read_tree(entry, f"{prefix}/{entry.name}")
        else:
            yield f"size of {prefix}", b"%d" % folder.stat().st_size
            yield prefix, folder.read_bytes()
    except OSError as error:
        yield prefix, error.strerror.encode()


def observe(program, case):
    result = subprocess.run([program, *case], capture_output=True, check=False)
    seen = {"status": b"%d" % result.returncode, "stdout": result.stdout, "stderr": result.stderr}
    if case[0] == "info" and result.returncode == 0:
        daemon = [program, "-f", *case[1:-1]]
        with tempfile.TemporaryDirectory() as root, mounted(case[-1], Path(root), "", daemon):
            seen |= read_tree(Path(root))
    return seen


def describe(name, old, new):
    if old is None or new is None:
        return f"  {name}: {'new' if old is None else 'gone'}"
    try:
        lines = difflib.unified_diff(old.decode().split("\n"), new.decode().split("\n"), n=0)
    except UnicodeDecodeError:
        return f"  {name}: other bytes"
    changed = [repr(line[:200]) for line in itertools.islice(lines, 2, None) if line[0] != "@"]
    return "\n    ".join([f"  {name}:", *changed[:SHOWN_LINES]])


def compare(other, case):
    """Returns how many things it compared, and a report, which is empty if they are the same."""
    old, new = observe(other, case), observe(PROGRAM, case)
    names = [name for name in old | new if old.get(name) != new.get(name)]
    lines = [describe(name, old.get(name), new.get(name)) for name in names[:SHOWN_FILES]]
    return len(old), "\n".join([f"{shlex.join(case)}: {len(names)} differ", *lines] * bool(names))


def main(other, text=""):
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor() as pool:
        commands = [list(map(str, case)) for case in cases(Path(scratch))]
        chosen = [case for case in commands if text in " ".join(case)]
        compared = different = 0
        for count, report in pool.map(partial(compare, other), chosen):
            compared += count
            if report:
                different += 1
                print(report, flush=True)
    print(f"{different} of {len(chosen)} cases differ ({compared} files, sizes and outputs)")
    return 1 if different or not chosen else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
