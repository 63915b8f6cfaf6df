"""The check behind `make lint-layers`, on small made-up trees."""

import itertools
import subprocess
import sys

import pytest

from support.program import ROOT

PEERS = ["core/formats", "core/analysis"]
ABOVE = [
    "fs/commands",
    "fs/mount",
    "fs/tree",
    "core/open",
    "core/combine",
    "core/convert",
    "core/assemble",
]
BELOW = ["core/ops", "core/json", "core/model", "core/io", "core/base"]
STEPS = [step for peer in PEERS for step in itertools.pairwise([*ABOVE, peer, *BELOW])]
STEPS = sorted({*STEPS, ("fs/mount", "fs/tree/views")})


def including(*headers):
    return "".join(f'#include "{header}"\n' for header in headers)


@pytest.fixture
def lint(tmp_path):
    """lint(files) returns the findings."""

    def lint(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        command = [sys.executable, ROOT / "tests/lint_layers.py"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == bool(result.stderr)
        return result.stderr.splitlines()

    return lint


def test_a_clean_tree_passes(lint):
    files = {
        f"{upper}/down{i}.c": including(f"{lower}/a.h") for i, (upper, lower) in enumerate(STEPS)
    }
    files |= {
        "fs/commands/main.c": "#include <fuse.h>\n"
        + including("fs/commands/diff.h", "core/base/a.h"),
        "fs/commands/diff.c": including("fs/commands/diff.h", "fs/commands/command.h"),
        "fs/mount/a.c": including("fs/terminal/log.h", "fs/options/options.h")
        + "#include <fuse.h>\nstat(a, b);",
        "fs/tree/root.c": including("fs/tree/views/a.h"),
        "fs/tree/views/a.c": including("fs/tree/kind.h"),
        "core/json/a.c": "#include <cJSON.h>\ncJSON *item;",
        "core/io/local/a.c": "int fd = open(path, 0);",
        "core/open/a.c": """
            /* Not open(2), nor
            #include "fs/terminal/log.h"
             */
            // stat(path)
            struct store { bool (*open)(void); struct stat status; };
            store->open(a), store.stat(b), wf_open(c), reopen(d), f('"', "a \\" access(e)");
        """,
    }
    assert lint(files) == []


def test_an_empty_tree_fails(lint):
    assert lint({}) == ["no C files in core/ or fs/"]


@pytest.mark.parametrize(("upper", "lower"), STEPS)
def test_includes_may_not_point_up(lint, upper, lower):
    findings = lint({f"{lower}/a.c": "/*\n*/\n" + including(f"{upper}/b.h")})
    assert findings == [f"{lower}/a.c:3: the include of {upper}/b.h points up"]


@pytest.mark.parametrize(("one", "other"), [*itertools.permutations(PEERS, 2)])
def test_peers_may_not_include_each_other(lint, one, other):
    (finding,) = lint({f"{one}/deep/a.h": including(f"{other}/b.h")})
    assert "sideways" in finding


@pytest.mark.parametrize(
    ("path", "text", "words"),
    [
        ("fs/mount/a.c", including("fs/commands/command.h"), "points up"),
        ("fs/tree/a.c", including("fs/terminal/log.h"), "points sideways"),
        ("core/base/a.c", "#  include <core/io/b.h>", "points up"),
        ("core/base/a.c", including("core/base/../io/b.h"), "is in no layer"),
        ("core/base/a.c", including("b.h"), "is in no layer"),
        ("fs/commands/main.c", including("tests/support/b.h"), "is in no layer"),
        ("core/loose.c", "", "the file is in no layer"),
        ("core/notes.txt", "", "the file is in no layer"),
        ("core/unknown/a.c", "", "the file is in no layer"),
        ("fs/loose.c", "", "the file is in no layer"),
        ("fs/unknown/a.c", "", "the file is in no layer"),
        ("fs/tree/views/a.c", "#include <fuse_lowlevel.h>", "FUSE"),
        ("core/io/a.c", "#include <fuse3/fuse.h>", "FUSE"),
        ("core/io/a.c", "#include <linux/fuse.h>", "FUSE"),
        ("core/formats/a.c", "#include <cjson/cJSON.h>", "cJSON"),
        ("fs/commands/main.c", "struct cJSON *item;", "cJSON"),
        ("core/json/a.c", "x = strtod(text, NULL);", "strtod() depends on the locale"),
        ("fs/tree/a.c", 'snprintf(a, n,\n "%.1e", x);', "snprintf() depends on the locale"),
        ("fs/tree/a.c", "if (0 > open (path, 0))", "open() uses the file system"),
        ("core/base/a.c", 'f("/*"); fopen(a, b); f("*/");', "fopen() uses the file system"),
    ],
)
def test_each_rule_can_fail(lint, path, text, words):
    (finding,) = lint({"core/base/clean.c": "", path: text})
    assert finding.startswith(f"{path}:")
    assert words in finding


def test_the_kin_of_open_are_found(lint):
    calls = ["openat", "stat", "lstat", "fstat64", "statx", "pread", "preadv2", "scandir"]
    calls += ["opendir", "readlink", "realpath", "getcwd", "access", "faccessat", "glob"]
    findings = lint({"core/open/a.c": "".join(f"{call}(x);\n" for call in calls)})
    assert [finding.split()[1] for finding in findings] == [f"{call}()" for call in calls]


@pytest.mark.parametrize("names", ["ab", "abc"])
def test_modules_may_not_form_a_circle(lint, names):
    modules = [f"fs/tree/{name}" for name in names]
    pairs = itertools.pairwise([*modules, modules[0]])
    (finding,) = lint({f"{one}.c": including(f"{one}.h", f"{other}.h") for one, other in pairs})
    assert finding.endswith("circle: " + " -> ".join([*modules, modules[0]]))
