"""The tables in the source, --help, the man pages and the completions say the same."""

import os
import pty
import re
import subprocess

import pytest

from support.make import MODEL
from support.program import PROGRAM, ROOT, run

COMPLETIONS = ROOT / "mount-helpers/completions"
MOUNT_OPTIONS = {"allow_other", "auto_unmount"}


def source_table(file, name):
    """The first string of each row of a table in C."""
    rows = re.search(rf"{name}\[\] = {{(.*?)\n}};", (ROOT / file).read_text(), re.S)[1]
    return re.findall(r'^    {[^"]*"([^"]*)"', rows, re.M)


def help_section(title, *command):
    """The left column of a section of --help."""
    section = run(*command, "--help").stdout.decode().split(title)[1].split("\n\n")[0]
    return re.findall(r"^  (.*?)  ", section, re.M)


def plain(roff):
    return re.sub(r"^\.B |\\f[BIR]|\\", "", roff)


def page_section(page, title):
    return (ROOT / "docs" / page).read_text().split(f".SH {title}\n")[1].split(".SH")[0]


def page_entries(page, title):
    return [plain(tag) for tag in re.findall(r"^\.TP\n(.*)", page_section(page, title), re.M)]


def flags_in(texts):
    return set(re.findall(r"(?<![\w-])--?\w[\w-]*", " ".join(texts)))


def complete_in_bash(line):
    script = (
        'source "$0"; COMP_LINE=$1 COMP_POINT=${#1}; _weightfs; printf "%s\\n" "${COMPREPLY[@]}"'
    )
    command = ["bash", "-c", script, COMPLETIONS / "weightfs.bash", f"{PROGRAM} {line}"]
    words = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    return {re.split("[,/]", word.rstrip("=/"))[-1] for word in words}


def complete_in_zsh(line):
    """Presses Tab in a real shell, whose `compadd` is wrapped to write down what matches."""
    script = f"""
        autoload -U compinit; compinit -u -C -d ../zcompdump
        _weightfs() {{ source '{COMPLETIONS}/weightfs.zsh' }}; compdef _weightfs '{PROGRAM}'
        compadd() {{
            local -a found
            (( ${{@[(I)-[ADO]]}} )) || {{ builtin compadd -O found "$@"; print -l -- $found >&3 }}
            builtin compadd "$@"
        }}
        leave() {{ zle complete-word; exit }}; zle -N leave; bindkey '^I' leave
        unsetopt autolist
    """
    controller, terminal = pty.openpty()
    os.write(controller, f"eval $SET_UP\n{PROGRAM} {line}\t\n".encode())
    result = subprocess.run(
        ["sh", "-c", "exec zsh -fi 3>&1 >&0 2>&0"],
        env=os.environ | {"SET_UP": script, "TERM": "vt100"},
        stdin=terminal,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        timeout=30,
        check=False,
    )
    os.close(controller)
    os.close(terminal)
    return set(result.stdout.split())


@pytest.fixture(params=[complete_in_bash, complete_in_zsh], ids=["bash", "zsh"])
def complete(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return request.param


def test_commands_agree():
    assert page_entries("weightfs.1", "COMMANDS") == source_table("fs/commands/usage.c", "commands")
    synopsis = page_section("weightfs.1", "SYNOPSIS").splitlines()[1:-1]
    assert [plain(line) for line in synopsis] == help_section("Usage:")


def test_flags_agree():
    assert page_entries("weightfs.1", "FLAGS") == help_section("Flags:")
    assert set(source_table("fs/commands/flags.c", "flags")) <= flags_in(help_section("Flags:"))


def test_options_agree():
    table = source_table("fs/options/options.c", "settings")
    assert "cache=SIZE" in table
    assert page_entries("weightfs.1", "OPTIONS") == help_section("Options") == table
    assert set(page_entries("weightfs.1", "MOUNT OPTIONS")) == MOUNT_OPTIONS


@pytest.mark.parametrize("command", source_table("fs/commands/usage.c", "commands"))
def test_a_command_s_help_lists_the_flags_that_it_takes(command):
    usage = run(command, "--help").stdout.decode().splitlines()[0]
    assert usage.startswith("Usage: weightfs ")
    assert command in usage
    listed = help_section("Flags:", command)
    for flag in help_section("Flags:"):
        words = [flag.split()[0].rstrip(","), *["1"] * flag[-1].isupper()]
        result = subprocess.run([PROGRAM, command, *words], capture_output=True, check=False)
        assert (b"does not take" not in result.stderr) == (flag in listed)


def test_the_helper_s_flags_agree():
    letters = re.search(r"while getopts (\S+)", (ROOT / "mount-helpers/mount.weightfs").read_text())
    documented = flags_in(page_entries("mount.weightfs.8", "FLAGS"))
    assert documented == {f"-{letter}" for letter in letters[1].replace(":", "")}


@pytest.mark.parametrize("page", ["weightfs.1", "mount.weightfs.8"])
def test_pages_format_without_warnings(page):
    command = ["groff", "-man", "-ww", "-Tutf8", "-z", ROOT / "docs" / page]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""


def test_completion_offers_each_command_with_its_flags(complete):
    commands = source_table("fs/commands/usage.c", "commands")
    assert complete("") == set(commands)
    own = [flags_in([usage]) for usage in help_section("Usage:")]
    common = flags_in(help_section("Flags:")).difference(*own) | {"-o"}
    for command, flags in zip(commands, own, strict=True):
        assert complete(f"{command} -") == flags | common


def test_completion_offers_the_options(complete):
    names = {usage.split("=")[0] for usage in help_section("Options")}
    assert complete("info -o ") == names | MOUNT_OPTIONS
    assert complete("-o cache=1M,pa") == {"page_cache"}
    assert complete("-o single,simd=") == {"scalar", "avx2", "neon"}


def test_completion_looks_into_the_model(complete):
    assert complete(f"cat {MODEL} tensors/blk.0.attn_q.weight/") == {"dtype", "f32", "raw", "shape"}
    assert complete(f"ls -l {MODEL} tensors/tok") == {"token_embd.weight"}


@pytest.mark.parametrize("page", ["weightfs.1", "mount.weightfs.8"])
def test_the_pages_name_the_program_s_version(page):
    title = (ROOT / "docs" / page).read_text().split("\n")[0]
    assert f'"{run("--version").stdout.decode().strip()}"' in title
