"""A daemon that is told to end removes its own mount, and no other."""

import pytest

from support.host import OWNER, ROOT_USER

# start MOUNTPOINT [OPTIONS] leaves the daemon's id in $pid; stop ends it, and insists on status 0.
TOOLS = """
    start() {
        before=$(grep -c weightfs /proc/self/mountinfo || true)
        weightfs -f ${2:+-o "$2"} model.gguf "$1" 2>>log & pid=$!
        until [ "$(grep -c weightfs /proc/self/mountinfo)" -gt "$before" ]; do sleep 0.01; done
        ls "$1" >/dev/null
    }
    stop() { kill "$1"; wait "$1"; }
"""


def run(host, script, user=ROOT_USER):
    return host.run(TOOLS + script, user)


def test_after_a_lazy_unmount_what_lies_beneath_stays(host):
    script = """
        mount -t tmpfs none mnt; echo kept >mnt/file
        start mnt; exec 3<mnt/summary.txt
        fusermount3 -uz mnt; stop $pid
        cat mnt/file; umount mnt
    """
    assert run(host, script) == "kept\n"


@pytest.mark.parametrize("user", [ROOT_USER, OWNER])
def test_after_a_lazy_unmount_a_newer_mount_stays(host, user):
    script = """
        start mnt; old=$pid; exec 3<mnt/summary.txt
        fusermount3 -uz mnt; start mnt; stop $old
        cat mnt/metadata/general.name.txt; stop $pid
    """
    assert run(host, script, user) == "Demo base\n"
    assert host.mounts() == []


@pytest.mark.parametrize("options", ["", "auto_unmount"])
@pytest.mark.parametrize("place", ["mnt", "mnt/tensors"])
def test_a_mount_on_top_stays(host, place, options):
    script = f"""
        start mnt {options}; mount -t tmpfs none {place}; stop $pid; sleep 0.1
        grep -c 'another mount covers' log
        findmnt -rn -o FSTYPE,TARGET | grep -c "^tmpfs $PWD/{place}"
        umount -l {"mnt; umount mnt" if place == "mnt" else "mnt"}
    """
    assert run(host, script) == "1\n1\n"
    assert host.mounts() == []


def test_the_upper_of_two_leaves_the_lower(host):
    script = """
        start mnt; lower=$pid; start mnt; stop $pid
        cat mnt/metadata/general.name.txt; stop $lower
    """
    assert run(host, script) == "Demo base\n"
    assert host.mounts() == []


@pytest.mark.parametrize("user", [ROOT_USER, OWNER])
def test_it_follows_a_renamed_parent(host, user):
    script = """
        mkdir -p a/m; start a/m; first=$pid
        mv a 'b c'; mkdir -p a/m; start a/m; stop $first
        ls 'b c/m'; cat a/m/metadata/general.name.txt; stop $pid
    """
    assert run(host, script, user) == "Demo base\n"
    assert host.mounts() == []
