"""The installed weightfs under mount(8), fstab and systemd, and between users."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from conftest import skip_outside_ci
from support.host import COLLEAGUE, OWNER, ROOT_USER, STRANGER, TEAM
from support.program import ROOT
from support.remote import write_checkpoint, write_plain

EXAMPLE = ROOT / "mount-helpers/fstab.example"
GENERATOR = Path("/lib/systemd/system-generators/systemd-fstab-generator")
READ_NAME = "cat mnt/metadata/general.name.txt"
NAME = "Demo base\n"
MOUNT_FAILURE = 32


def flags_of(host):
    return set(host.run("findmnt -n -o OPTIONS mnt").strip().split(","))


def can_read(host, user):
    output = host.run(f"{READ_NAME} || true", user)
    assert output == NAME or "Permission denied" in output
    return output == NAME


@pytest.mark.parametrize(
    "command",
    [
        "mount -t weightfs model.gguf mnt -o",
        "mount -t fuse.weightfs model.gguf mnt -o",
        "mount.fuse3 model.gguf mnt -t fuse.weightfs -o",
        "weightfs model.gguf mnt -o",
    ],
)
def test_every_way_to_mount_is_ro_nosuid_nodev(host, command):
    assert host.run(f"{command} rw,suid,dev,cache=1M") == ""
    assert host.run(READ_NAME) == NAME
    assert flags_of(host) >= {"ro", "nosuid", "nodev"}
    host.run("umount mnt")
    assert host.mounts() == []


def test_mount_findmnt_and_df_show_the_model(host):
    name = "a model, v2.gguf"
    host.run(f"mv model.gguf '{name}'; mount -t weightfs '{name}' mnt")
    path = f"{host.folder}/{name}"
    assert f"{path} on {host.folder}/mnt type fuse.weightfs (ro," in host.run("mount")
    assert host.run("findmnt -n -o SOURCE mnt") == f"{path}\n"
    row = host.run("df -B1 --output=size,used,avail,source mnt").splitlines()[1]
    size, used, available, source = row.split(maxsplit=3)
    assert (source, used, available) == (path, size, "0")
    assert int(size) == pytest.approx(int(host.run(f"stat -c %s '{name}'")), abs=4096)


@pytest.mark.parametrize("user", [ROOT_USER, OWNER])
def test_a_link_is_shown_by_its_own_name(host, user):
    name = r"a,allow_other\b.gguf"
    host.run(f"ln -s model.gguf '{name}'; weightfs './mnt/../{name}' mnt", user)
    assert host.run("findmnt -n -o SOURCE mnt") == f"{host.folder}/{name}\n"
    assert not can_read(host, STRANGER)


@pytest.mark.parametrize("kind", ["weightfs", "fuse.weightfs"])
def test_f_checks_the_model_and_mounts_nothing(host, kind):
    host.run(f"mount -f -t {kind} model.gguf mnt")
    assert "empty" in host.run(f": >nothing; mount -f -t {kind} nothing mnt", status=MOUNT_FAILURE)
    assert host.mounts() == []


def test_s_lets_unknown_options_pass(host):
    assert "colour" in host.run("mount -t weightfs -o colour=red model.gguf mnt", status=1)
    assert host.mounts() == []
    host.run("mount -s -t weightfs -o colour=red,noexec model.gguf mnt")
    assert "noexec" in flags_of(host)


def test_n_mounts_and_v_says_how(host):
    assert "running /usr/local/bin/weightfs" in host.run("mount -nv -t weightfs model.gguf mnt")
    assert host.run(READ_NAME) == NAME


def test_capital_n_mounts_in_another_namespace(host):
    inside = """unshare --mount sh -ec '
        nsenter -m -t $PPID mount.weightfs $0/model.gguf $0/mnt -N /proc/$$/ns/mnt
        cat mnt/metadata/general.name.txt; umount mnt' $PWD; true"""
    assert host.run(inside) == NAME
    assert host.mounts() == []


@pytest.mark.parametrize("arguments", ["", "model.gguf", "model.gguf mnt more", "a b -x", "a b -o"])
def test_the_helper_refuses_wrong_usage(host, arguments):
    assert "Usage" in host.run(f"mount.weightfs {arguments}", status=1)


def test_remount_does_not_stack_a_second_mount(host):
    host.run("mount -t weightfs model.gguf mnt")
    assert "unmount" in host.run("mount -s -o remount,rw mnt", status=1)
    assert host.mounts() == ["mnt"]
    assert "ro" in flags_of(host)


@pytest.mark.parametrize(
    "options",
    [
        "defaults",
        "auto,nouser,nofail,_netdev,comment=x,x-systemd.idle-timeout=1,async,noatime,nodiratime",
        "users,exec,relatime,lazytime,iversion,nomand,silent",
        "owner,group,strictatime,nolazytime,loud",
    ],
)
def test_fstab_lines_mount_once(host, options):
    host.run(f"echo $PWD/model.gguf $PWD/mnt weightfs {options} 0 0 >/etc/fstab")
    assert host.run("mount -a; mount -a") == ""
    assert host.mounts() == ["mnt"]
    assert host.run(READ_NAME) == NAME


def test_the_example_lines_mount(host, hub, tmp_path):
    write_checkpoint(tmp_path / "HuggingFaceTB/SmolLM2-135M-Instruct")
    host.run(f"""
        export HF_ENDPOINT={hub.url} HF_HOME=$PWD/empty
        mkdir -p srv/models/qwen srv/scratch/tuned mnt/llama mnt/qwen mnt/smollm2
        for name in llama tuned qwen/model; do cp model.gguf srv/models/$name.gguf; done
        chown {OWNER} srv/scratch/tuned
        sed -E "s#(^| )/(srv|mnt)/#\\1$PWD/\\2/#g" /usr/local/share/doc/weightfs/fstab.example \
            >/etc/fstab
        mount -a; mount -a
    """)
    host.run("mount $PWD/srv/scratch/tuned; ls srv/scratch/tuned/tensors", OWNER)
    assert host.mounts() == ["mnt/llama", "mnt/qwen", "mnt/smollm2", "srv/scratch/tuned"]
    assert host.run("cat mnt/smollm2/tensors/layers.2.w/raw | wc -c", STRANGER) == "163840\n"
    host.run("cmp mnt/llama/summary.txt mnt/qwen/summary.txt", STRANGER)
    host.run("umount $PWD/srv/scratch/tuned", OWNER)
    assert host.mounts() == ["mnt/llama", "mnt/qwen", "mnt/smollm2"]
    host.run("umount mnt/smollm2")


def test_the_helper_shows_no_secret(host, web, tmp_path):
    write_plain(tmp_path / "m.gguf", rows=1)
    url = web.url.replace("//", "//user:hush@") + "/m.gguf?hush"
    output = host.run(f"mount.weightfs -v '{url}' mnt; findmnt mnt; umount mnt")
    assert output.count(f"{web.url}/m.gguf") == 2 and "hush" not in output
    for odd in "user:a/hush@host/m", "user:a hush@host/m", "user:a?hush@host/m", "host/m?a hush":
        output = host.run(f"mount.weightfs -v 'none://{odd}' mnt || true")
        assert "running" in output and "hush" not in output


def test_systemd_makes_an_automount_of_the_example(tmp_path):
    if not (GENERATOR.exists() and shutil.which("systemd-analyze")):
        skip_outside_ci("systemd is not installed")
    environment = {"SYSTEMD_FSTAB": EXAMPLE, "SYSTEMD_PROC_CMDLINE": "", "SYSTEMD_LOG_LEVEL": "err"}
    subprocess.run([GENERATOR, tmp_path, tmp_path, tmp_path], env=environment, check=True)
    assert "TimeoutIdleSec=10min" in (tmp_path / "mnt-llama.automount").read_text()
    settings = (tmp_path / "mnt-llama.mount").read_text().splitlines()
    assert {"Type=weightfs", "RequiresMountsFor=/srv/models"} <= set(settings)
    assert (tmp_path / "local-fs.target.wants/mnt-llama.automount").is_symlink()
    units = list(tmp_path.glob("*mount"))
    assert (tmp_path / "remote-fs.target.wants/mnt-smollm2.automount").is_symlink()
    assert len(units) == 6
    command = ["systemd-analyze", "verify", "--man=no", *units]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search("llama|qwen|tuned|smollm2", result.stderr)


def test_only_the_user_who_mounts_gets_in(host):
    host.run("weightfs model.gguf mnt", OWNER)
    users = ROOT_USER, OWNER, COLLEAGUE, STRANGER
    assert [user for user in users if can_read(host, user)] == [OWNER]
    host.run("fusermount3 -u mnt", STRANGER, status=None)
    host.run("fusermount3 -u mnt", OWNER)
    assert host.mounts() == []


def test_a_user_reads_a_mount_of_a_model_that_the_group_shares(host):
    host.run(f"chmod 640 model.gguf; chown {COLLEAGUE} mnt")
    assert host.run(f"weightfs model.gguf mnt; {READ_NAME}", COLLEAGUE) == NAME
    assert "Permission denied" in host.run("weightfs model.gguf mnt", STRANGER, status=1)


@pytest.mark.parametrize("mounter", [ROOT_USER, OWNER])
@pytest.mark.parametrize(
    ("mode", "readers"),
    [
        (600, [OWNER]),
        (640, [OWNER, COLLEAGUE]),
        (604, [OWNER, STRANGER]),
        (644, [OWNER, COLLEAGUE, STRANGER]),
    ],
)
def test_allow_other_enforces_the_model_s_permissions(host, mounter, mode, readers):
    host.run(f"echo user_allow_other >/etc/fuse.conf; chmod {mode} model.gguf")
    host.run("weightfs -o allow_other model.gguf mnt", mounter)
    assert [user for user in (OWNER, COLLEAGUE, STRANGER) if can_read(host, user)] == readers
    assert host.run("stat -c %u:%g mnt/summary.txt") == f"{OWNER}:{TEAM}\n"


@pytest.mark.parametrize("option", ["allow_root", r"allow\_other"])
def test_no_other_way_in_skips_the_permissions(host, option):
    host.run("echo user_allow_other >/etc/fuse.conf; chmod 600 model.gguf")
    host.run(f"weightfs -o '{option}' model.gguf mnt; ls -lR mnt", OWNER)
    assert can_read(host, ROOT_USER)
    assert not can_read(host, STRANGER)
    assert "Permission denied" in host.run("stat mnt/summary.txt", STRANGER, status=1)


@pytest.mark.parametrize("user", [ROOT_USER, OWNER])
@pytest.mark.parametrize("options", ["auto_unmount", "auto_unmount,allow_other"])
def test_auto_unmount_clears_up_after_a_kill(host, user, options):
    host.run("echo user_allow_other >/etc/fuse.conf")
    script = f"""
        weightfs -f -o {options} model.gguf mnt &
        until {READ_NAME} 2>/dev/null; do kill -0 $!; sleep 0.01; done
        kill -9 $!
        timeout 10 sh -c 'while grep -q " $PWD/mnt " /proc/mounts; do sleep 0.01; done'
    """
    assert host.run(script, user) == NAME


def test_allow_other_says_what_a_user_needs(host):
    assert "user_allow_other" in host.run("weightfs -o allow_other model.gguf mnt", OWNER, status=1)
    assert host.mounts() == []


def test_without_the_device_it_names_the_commands_that_need_none(host):
    host.run("chmod 600 /dev/fuse")
    (line,) = host.run("weightfs model.gguf mnt", OWNER, status=1).splitlines()
    assert "/dev/fuse" in line
    assert "weightfs ls" in line
    assert host.run("weightfs cat model.gguf metadata/general.name.txt", OWNER) == NAME
