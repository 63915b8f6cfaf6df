"""A program: `reader.py read|map PATH...` takes in all the files at once, in a thread for each.

It prints an empty line as the threads set off, and at the end a SHA-256 for each file.
"""

import hashlib
import mmap
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main(how, *paths):
    # A handler could not run during a page fault, and a job may have inherited SIG_IGN.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    barrier = threading.Barrier(len(paths), lambda: print(flush=True))

    def digest(path):
        barrier.wait()
        with Path(path).open("rb", buffering=0) as file:
            content = (
                mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if how == "map" else file.read()
            )
        return hashlib.sha256(content).hexdigest()  # from 2 KiB on, other threads run meanwhile

    with ThreadPoolExecutor(len(paths)) as pool:
        print(*pool.map(digest, paths))


if __name__ == "__main__":
    main(*sys.argv[1:])
