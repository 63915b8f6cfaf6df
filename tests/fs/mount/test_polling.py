"""In polling mode a worker may move to its reader's core, but never stays pinned there."""

import os
import shutil
import subprocess
from contextlib import nullcontext
from pathlib import Path

import pytest

from support.gguf_files import Tensor, write_gguf
from support.load import every_core_busy
from support.program import DEADLINE_SECONDS, PROGRAM, mounted
from support.torch_files import floats

CORES = os.sched_getaffinity(0)


@pytest.mark.parametrize("load", [nullcontext, every_core_busy])
@pytest.mark.parametrize("cores", [CORES, {min(CORES)}], ids=["free", "pinned"])
def test_small_reads_are_right_and_workers_keep_their_cores(fuse, tmp_path, load, cores):
    values = floats(512, 1024)
    model = write_gguf(tmp_path / "m.gguf", {}, [Tensor.of("w", values)])
    dd = shutil.copy(shutil.which("dd"), tmp_path / "a) 1 2\n(")  # a name that is hard to parse
    program = ["taskset", "-c", ",".join(map(str, cores)), PROGRAM, "-f"]
    with mounted(model, tmp_path / "root", "", program) as daemon:
        command = ["taskset", "-c", str(max(CORES)), dd, "bs=512"]
        command += [f"if={daemon.root}/tensors/w/f32", f"of={tmp_path}/copy"]
        with load():
            subprocess.run(command, check=True, timeout=DEADLINE_SECONDS)
        assert (tmp_path / "copy").read_bytes() == values.tobytes()
        for thread in Path(f"/proc/{daemon.process.pid}/task").iterdir():
            assert os.sched_getaffinity(int(thread.name)) == cores
