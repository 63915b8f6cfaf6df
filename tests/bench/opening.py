"""How soon a model can be looked at."""

import subprocess
import tempfile
from pathlib import Path

from bench import models
from bench.measure import medians, report, seconds
from support import libggml
from support.program import PROGRAM, unmount
from support.safetensors_files import write_shards
from support.torch_files import floats


def run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def mount_then(model, command):
    """Milliseconds to mount, and then for the command that `command(root)` gives."""
    with tempfile.TemporaryDirectory() as root:
        try:
            return 1e3 * seconds(run, PROGRAM, model, root), 1e3 * seconds(run, *command(root))
        finally:
            unmount(root)


def start():
    """From starting weightfs to the end of a cat of a key, against gguf_init_from_file"""
    model = models.q4_k_m()

    def ours():
        return sum(mount_then(model, lambda r: ["cat", f"{r}/metadata/general.architecture.txt"]))

    def peer():
        opened = []
        elapsed = seconds(lambda: opened.append(libggml.open_header(model)))
        libggml.close_header(opened[0])
        return 1e3 * elapsed

    report("times as fast", *medians(21, ours, peer), "ms", least=1, lower_is_better=True)


def scaling():
    """200,000 tensors against 20,000"""
    large, small = models.many_tensors(200_000), models.many_tensors(20_000)

    def mounting(model):
        return mount_then(model, lambda _: ["true"])[0]

    def listing(model):
        return mount_then(model, lambda root: ["ls", "-lR", root])[1] / 1e3

    report("mount", *medians(11, lambda: mounting(large), lambda: mounting(small)), "ms", most=12)
    report("ls -lR", *medians(3, lambda: listing(large), lambda: listing(small)), "s", most=12)


def shards(count=200):
    """Mounting and reading every tensor: 2,000 shards against 200"""

    def reading(model):
        return sum(mount_then(model, lambda root: ["sh", "-c", 'cat "$0"/tensors/*/raw', root]))

    with tempfile.TemporaryDirectory() as folder:
        large, small = Path(folder, "large"), Path(folder, "small")
        for model, files in ((large, 10 * count), (small, count)):
            write_shards(model, [{f"w.{i}": floats(256)} for i in range(files)])
        pair = medians(7, lambda: reading(large), lambda: reading(small))
    report("mount and cat", *pair, "ms", most=12)
