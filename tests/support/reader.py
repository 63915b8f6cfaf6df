"""A program: `reader.py read|map PATH...` reads all the files at once, in a thread for each.

It prints an empty line when the threads start, and at the end a SHA-256 for each file. The tests
start it hundreds of times, so it imports little.
"""

import hashlib
import mmap
import signal
import sys
import threading


def main(how, *paths):
    # A handler could not run during a page fault, and a job may have inherited SIG_IGN.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    barrier = threading.Barrier(len(paths), lambda: print(flush=True))
    digests = [None] * len(paths)

    def digest(i):
        barrier.wait()
        with open(paths[i], "rb", buffering=0) as file:  # noqa: PTH123
            content = (
                mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if how == "map" else file.read()
            )
        digests[i] = hashlib.sha256(content).hexdigest()  # releases the GIL from 2 KiB on

    threads = [threading.Thread(target=digest, args=(i,)) for i in range(len(paths))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if None in digests:
        sys.exit(1)
    print(*digests)


if __name__ == "__main__":
    main(*sys.argv[1:])
