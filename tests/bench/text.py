"""Values as text."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench.measure import medians, read_rate, report, seconds, serving
from support.gguf_files import Tensor, Value, write_gguf


def text():
    """views/text of 2M values, and ls of a key with 4M floats"""
    values = np.random.default_rng(5).standard_normal(1 << 22, np.float32) / 50
    matrix = values[: 1 << 21].reshape(1024, -1)
    with tempfile.TemporaryDirectory() as folder:
        model = write_gguf(Path(folder) / "m", {}, [Tensor.of("w", matrix)])
        with serving(model) as daemon:
            pair = medians(
                3,
                lambda: seconds(read_rate, daemon.root / "views/text/w.txt"),
                lambda: seconds(np.savetxt, os.devnull, matrix, "%15.8e", "\t"),
            )
        report("against np.savetxt", *pair, "s", least=3, lower_is_better=True)

        def listing(*flags):
            with serving(model) as daemon:
                command = ["ls", *flags, daemon.root, daemon.root / "metadata"]
                return 1e3 * seconds(subprocess.check_output, command)

        model = write_gguf(Path(folder) / "m", {"floats": Value("f32", values.tolist())})
        report("ls against ls -l", *medians(3, listing, lambda: listing("-l")), "ms")
