"""A host of the tests' own, for what needs an installed weightfs, an fstab or several users.

It is this machine seen through private mount and process namespaces. Writes to /etc, /usr and /run
go to memory, and /dev/fuse is a node of its own, open to all as udev would make it. When it
closes, the kernel ends its processes and drops its mounts.
"""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.make import MAKE, MODEL
from support.program import DEADLINE_SECONDS

ROOT_USER, OWNER, COLLEAGUE, STRANGER = 0, 61001, 61002, 61003
TEAM = 61000  # a group of the owner and the colleague

UNSHARE = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

SET_UP = f"""
mount -n -t tmpfs -o mode=755 tmpfs "$1"
cd "$1"
for folder in etc usr sbin; do
    [ -L /$folder ] && continue
    mkdir $folder $folder.work
    mount -n -t overlay -o lowerdir=/$folder,upperdir=$folder,workdir=$folder.work overlay /$folder
done
mknod -m 666 fuse c 10 229
mount -n --bind fuse /dev/fuse
ln -sf /proc/self/mounts /etc/mtab
for id in {OWNER} {COLLEAGUE} {STRANGER}; do
    echo "user$id:x:$id:$id::/:/bin/sh" >>/etc/passwd
done
{shlex.join(MAKE)} install
cp {shlex.quote(str(MODEL))} model.gguf
mount -n -t tmpfs tmpfs /run
echo ready
read -r _ || true
"""


def can_make_host() -> bool:
    probe = subprocess.run([*UNSHARE, "true"], capture_output=True, check=False)
    return os.geteuid() == 0 and probe.returncode == 0


@dataclass
class Host:
    pid: int  # of the process that holds its namespaces
    folder: Path  # where scripts start; it has model.gguf

    def run(self, script: str, user: int = ROOT_USER, status: int | None = 0) -> str:
        """Runs a shell script, insists on its status (None: any failure), and gives its output."""
        groups = f"--groups={TEAM}" if user in (OWNER, COLLEAGUE) else "--clear-groups"
        command = [
            *("nsenter", f"--mount=/proc/{self.pid}/ns/mnt", f"--root=/proc/{self.pid}/root"),
            f"--pid=/proc/{self.pid}/ns/pid_for_children",
            *("setpriv", f"--reuid={user}", f"--regid={user}", groups),
            *("sh", "-ec", f"cd {shlex.quote(str(self.folder))}\n{script}"),
        ]
        result = subprocess.run(
            command,
            env={"PATH": SYSTEM_PATH, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=DEADLINE_SECONDS,
            check=False,
        )
        as_expected = result.returncode != 0 if status is None else result.returncode == status
        assert as_expected, f"{script}: status {result.returncode}: {result.stdout}"
        return result.stdout

    def mounts(self) -> list[str]:
        """The mount points of weightfs within the folder."""
        table = self.run("findmnt -ln -t fuse.weightfs -o TARGET || true").splitlines()
        points = map(Path, table)
        return [str(p.relative_to(self.folder)) for p in points if p.is_relative_to(self.folder)]

    def workplace(self) -> "Host":
        """A new folder of the owner's, with model.gguf and an empty mnt, and a default /etc."""
        folder = self.run(f"""
            : >/etc/fstab; : >/etc/fuse.conf; chmod 666 /dev/fuse
            cd "$(mktemp -d -p "$PWD")"
            cp ../model.gguf . && mkdir mnt && chmod -R u+w,a+rX . && chown -R {OWNER}:{TEAM} .
            pwd
        """)
        return Host(self.pid, Path(folder.strip()))


@contextmanager
def private_host() -> Iterator[Host]:
    with tempfile.TemporaryDirectory(prefix="weightfs-host-") as folder:
        command = [*UNSHARE, "sh", "-ec", SET_UP, "sh", folder]
        with subprocess.Popen(
            command, env={"PATH": SYSTEM_PATH}, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as holder:
            assert holder.stdout.readline() == b"ready\n", "the host could not be set up"
            yield Host(holder.pid, Path(folder))
