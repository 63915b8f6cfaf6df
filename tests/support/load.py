"""A machine with other work to do."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager


@contextmanager
def every_core_busy():
    with ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            loop = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(loop.kill)
        yield
