"""The `weightfs` command of the wheel. It is apart from the package, so that it loads no numpy."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    program = __file__.removesuffix("_program.py") + "/weightfs"
    os.execv(program, ["weightfs", *sys.argv[1:]])
